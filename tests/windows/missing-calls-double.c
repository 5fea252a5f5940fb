// A test double of two things that Bun needs from Windows 10 and Wine 8 lacks. It is loaded as bcryptprimitives.dll.
#include <windows.h>
#include <winternl.h>

BOOLEAN NTAPI SystemFunction036(PVOID bytes, ULONG count);

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T count) { return SystemFunction036(bytes, count); }

enum { DISPOSITION_EX = 64 };

// The newer way to delete a file becomes the older one, which is the stricter of the two.
static NTSTATUS NTAPI set_information(HANDLE file, PIO_STATUS_BLOCK status, PVOID value, ULONG bytes, int kind) {
    BOOLEAN remove = TRUE;
    if (kind == DISPOSITION_EX) return NtSetInformationFile(file, status, &remove, 1, FileDispositionInformation);
    return NtSetInformationFile(file, status, value, bytes, kind);
}

BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, LPVOID reserved) {
    if (reason != DLL_PROCESS_ATTACH) return TRUE;
    char *program = (char *)GetModuleHandleW(NULL);
    IMAGE_NT_HEADERS *headers = (IMAGE_NT_HEADERS *)(program + ((IMAGE_DOS_HEADER *)program)->e_lfanew);
    IMAGE_DATA_DIRECTORY table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IAT];
    void **imports = (void **)(program + table.VirtualAddress);
    void *original = GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "NtSetInformationFile");
    DWORD protection;
    VirtualProtect(imports, table.Size, PAGE_READWRITE, &protection);
    for (size_t at = 0; at < table.Size / sizeof *imports; at++) {
        if (imports[at] == original) imports[at] = set_information;
    }
    return VirtualProtect(imports, table.Size, protection, &protection);
}
