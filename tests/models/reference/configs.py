"""Small configurations that use every feature of each family's published ones."""

VOCABULARY = 320
SIZES = dict(
    vocab_size=VOCABULARY, hidden_size=64, num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2,
    pad_token_id=0, bos_token_id=1, eos_token_id=2,
)
DENSE = dict(SIZES, intermediate_size=96, head_dim=32)
SLIDING, FULL = "sliding_attention", "full_attention"
TOWER = dict(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=1)

ZAYA = dict(SIZES, num_hidden_layers=3, head_dim=32, moe_intermediate_size=96, num_experts=3, router_hidden_size=32)
ZAMBA2 = dict(SIZES, num_key_value_heads=4, intermediate_size=96, n_mamba_heads=4, adapter_rank=8, chunk_size=8)
QWEN35 = dict(
    SIZES, head_dim=64, layer_types=["linear_attention", FULL], linear_num_key_heads=2, linear_num_value_heads=6,
    linear_key_head_dim=32, linear_value_head_dim=32,
    rope_parameters=dict(
        rope_type="default", rope_theta=1e4, partial_rotary_factor=0.25, mrope_section=[3, 3, 2], mrope_interleaved=True
    ),
)
GEMMA4 = dict(DENSE, global_head_dim=64, sliding_window=6, final_logit_softcapping=3.0)
GPT_OSS = dict(SIZES, intermediate_size=64, head_dim=32, num_local_experts=4, num_experts_per_tok=2, sliding_window=6)


def zamba2(layers, **settings):
    kinds = ["hybrid" if letter == "h" else "mamba" for letter in layers]
    return "Zamba2ForCausalLM", dict(ZAMBA2, num_hidden_layers=len(kinds), layers_block_type=kinds, **settings)


CONFIGS = {
    "zaya": ("ZayaForCausalLM", ZAYA),
    "zaya-sliding": (
        "ZayaForCausalLM", dict(ZAYA, layer_types=["hybrid_sliding", "hybrid", "hybrid_sliding"], sliding_window=6),
    ),
    # As the 1.2B, the 2.7B and the 7B are.
    "zamba2-adapters": zamba2("mhmh", use_shared_attention_adapter=True, use_mem_rope=True, mamba_d_state=128),
    "zamba2-two-blocks": zamba2("mhhh", num_mem_blocks=2),
    "zamba2-groups": zamba2("hhmh", num_mem_blocks=2, mamba_ngroups=2, use_mem_rope=True),
    "qwen35": (
        "Qwen3_5ForConditionalGeneration",
        dict(
            text_config=dict(QWEN35, intermediate_size=96),
            vision_config=dict(
                depth=1, hidden_size=16, intermediate_size=16, num_heads=1, out_hidden_size=64, patch_size=2,
                num_position_embeddings=4,
            ),
        ),
    ),
    "qwen35-moe": (
        "Qwen3_5MoeForCausalLM",
        dict(QWEN35, num_experts=3, num_experts_per_tok=2, moe_intermediate_size=32, shared_expert_intermediate_size=96),
    ),
    "gemma3": (
        "Gemma3ForConditionalGeneration",
        dict(
            text_config=dict(
                DENSE, layer_types=[SLIDING, FULL], sliding_window=6, query_pre_attn_scalar=20,
                rope_scaling=dict(rope_type="linear", factor=8.0),
            ),
            vision_config=dict(TOWER, image_size=8, patch_size=2),
            mm_tokens_per_image=4,
        ),
    ),
    "gemma4-shared": (
        "Gemma4ForCausalLM",
        dict(
            GEMMA4, num_hidden_layers=4, layer_types=[SLIDING, FULL] * 2, num_kv_shared_layers=2,
            use_double_wide_mlp=True, hidden_size_per_layer_input=32, vocab_size_per_layer_input=VOCABULARY,
        ),
    ),
    "gemma4-moe": (
        "Gemma4ForCausalLM",
        dict(
            GEMMA4, layer_types=[SLIDING, FULL], hidden_size_per_layer_input=0, attention_k_eq_v=True,
            num_global_key_value_heads=1, enable_moe_block=True, num_experts=4, top_k_experts=2, moe_intermediate_size=32,
        ),
    ),
    "gemma4-unified": (
        "Gemma4UnifiedForConditionalGeneration",
        dict(
            text_config=dict(GEMMA4, layer_types=[SLIDING, FULL], attention_k_eq_v=True, num_global_key_value_heads=1),
            vision_config=dict(mm_embed_dim=16, output_proj_dims=16, mm_posemb_size=4, patch_size=2, pooling_kernel_size=1),
            audio_config=dict(audio_embed_dim=8),
        ),
    ),
    "smollm3": ("SmolLM3ForCausalLM", dict(SIZES, intermediate_size=96, num_hidden_layers=5)),
    "mistral": ("MistralForCausalLM", DENSE),
    "ministral3": (
        "Mistral3ForConditionalGeneration",
        dict(
            text_config=dict(
                DENSE, model_type="ministral3", max_position_embeddings=1024,
                rope_parameters=dict(
                    rope_type="yarn", rope_theta=1e4, factor=128.0, original_max_position_embeddings=8, beta_fast=32.0,
                    beta_slow=1.0, mscale=1.0, mscale_all_dim=1.0, llama_4_scaling_beta=0.3,
                ),
            ),
            vision_config=dict(TOWER, model_type="pixtral", head_dim=16, image_size=8, patch_size=2),
        ),
    ),
    "phi3": (
        "Phi3ForCausalLM",
        dict(
            SIZES, intermediate_size=96, max_position_embeddings=131072, partial_rotary_factor=0.75,
            tie_word_embeddings=True,
            rope_scaling=dict(type="longrope", short_factor=[1.0, 1.1, 1.3, 1.6, 2.0, 2.5], long_factor=[9.0] * 6),
        ),
    ),
    "gpt-oss": ("GptOssForCausalLM", GPT_OSS),
    # Every expert is used, since 8-bit activations would flip a close choice.
    "gpt-oss-mxfp4": ("GptOssForCausalLM", dict(GPT_OSS, num_experts_per_tok=4)),
}
