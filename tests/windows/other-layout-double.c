// A test double of a llama.dll from another version, whose parameters have other fields.
typedef struct {
    int fields[64];
} Parameters;

__declspec(dllexport) Parameters llama_model_default_params(void) { return (Parameters){{1}}; }
__declspec(dllexport) Parameters llama_context_default_params(void) { return (Parameters){{512}}; }
