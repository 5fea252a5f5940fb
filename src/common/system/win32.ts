import { dlopen } from "bun:ffi";

// The Windows functions that Bun does not expose. A handle is a `u64`, and a name is a `buffer` made by `wide`.

export function kernel32() {
  return dlopen("kernel32.dll", {
    GetLastError: { args: [], returns: "u32" },
    CloseHandle: { args: ["u64"], returns: "i32" },
    OpenProcess: { args: ["u32", "i32", "u32"], returns: "u64" },
    GetCurrentProcess: { args: [], returns: "u64" },
    CreateJobObjectW: { args: ["ptr", "ptr"], returns: "u64" },
    SetInformationJobObject: { args: ["u64", "i32", "buffer", "u32"], returns: "i32" },
    AssignProcessToJobObject: { args: ["u64", "u64"], returns: "i32" },
    K32GetProcessMemoryInfo: { args: ["u64", "buffer", "u32"], returns: "i32" },
    GetProcessIoCounters: { args: ["u64", "buffer"], returns: "i32" },
    LoadLibraryExW: { args: ["buffer", "u64", "u32"], returns: "u64" },
    SetDllDirectoryW: { args: ["buffer"], returns: "i32" },
    K32EnumProcessModules: { args: ["u64", "buffer", "u32", "buffer"], returns: "i32" },
    GetModuleFileNameW: { args: ["u64", "buffer", "u32"], returns: "u32" },
    GetLogicalProcessorInformationEx: { args: ["i32", "buffer", "buffer"], returns: "i32" },
    GetPhysicallyInstalledSystemMemory: { args: ["buffer"], returns: "i32" },
    CreateFileW: { args: ["buffer", "u32", "u32", "ptr", "u32", "u32", "u64"], returns: "i64" },
    LockFile: { args: ["i64", "u32", "u32", "u32", "u32"], returns: "i32" },
    LocalFree: { args: ["u64"], returns: "u64" },
  }).symbols;
}

export function advapi32() {
  return dlopen("advapi32.dll", {
    ConvertStringSecurityDescriptorToSecurityDescriptorW: { args: ["buffer", "u32", "buffer", "ptr"], returns: "i32" },
    SetFileSecurityW: { args: ["buffer", "u32", "u64"], returns: "i32" },
  }).symbols;
}

export function wide(text: string): Buffer {
  return Buffer.from(`${text}\0`, "utf16le");
}
