"""Make this process see an AVX2 CPU: no AVX-512, VNNI, bfloat16 or AMX.

ONNX Runtime has no setting for that. Linux can make the CPUID instruction trap, though, and a handler then answers
it with those bits cleared. It covers every library loaded afterwards, in this process only, at full speed.
"""

import ctypes
import platform
import signal
import struct

from llvmlite import binding as llvm

# Bits of (eax, ebx, ecx, edx) to clear in CPUID leaf 7, by sub-leaf.
_HIDDEN = {
    0: ([], [16, 17, 21, 26, 27, 28, 30, 31], [1, 6, 11, 12, 14], [2, 3, 8, 22, 23, 24, 25]),
    1: ([4, 5, 21, 23], [], [], [4, 5, 10, 19]),
}
# Places in ucontext_t, in units of 8 bytes.
_REGISTERS = {"ax": 18, "bx": 16, "cx": 19, "dx": 17, "ip": 21}
_ARCH_PRCTL, _ARCH_SET_CPUID, _SA_SIGINFO = 158, 0x1012, 4

_engines = []  # The handler's machine code lives as long as its engine.


def hide_newer_instructions() -> None:
    """Call it before any thread starts. Raises OSError where the kernel or the CPU cannot trap CPUID."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise OSError("hiding instructions needs Linux on x86-64")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    machine = llvm.Target.from_default_triple().create_target_machine()
    _engines.append(engine := llvm.create_mcjit_compiler(llvm.parse_assembly(_handler()), machine))
    engine.finalize_object()
    libc = ctypes.CDLL(None, use_errno=True)
    action = struct.pack("Q128xi12x", engine.get_function_address("handle"), _SA_SIGINFO)
    if libc.sigaction(signal.SIGSEGV, action, None) or libc.syscall(_ARCH_PRCTL, _ARCH_SET_CPUID, ctypes.c_long(0)):
        raise OSError(ctypes.get_errno(), "this CPU or kernel cannot trap CPUID")


def _handler() -> str:
    def system_call(name: str, trap: bool) -> str:
        return (
            f'%{name} = call i64 asm sideeffect "syscall", "={{ax}},{{ax}},{{di}},{{si}},~{{cx}},~{{r11}}"'
            f"(i64 {_ARCH_PRCTL}, i64 {_ARCH_SET_CPUID}, i64 {int(not trap)})"
        )

    places = "\n".join(f"%{name} = getelementptr i64, ptr %context, i64 {at}" for name, at in _REGISTERS.items())
    answers = ""
    for index, name in enumerate(["ax", "bx", "cx", "dx"]):
        first, second = (~sum(1 << bit for bit in _HIDDEN[subleaf][index]) for subleaf in (0, 1))
        answers += f"""
            %{name}.true = extractvalue {{i64, i64, i64, i64}} %answer, {index}
            %{name}.sub = select i1 %first, i64 {first}, i64 {second}
            %{name}.mask = select i1 %features, i64 %{name}.sub, i64 -1
            %{name}.shown = and i64 %{name}.true, %{name}.mask
            store i64 %{name}.shown, ptr %{name}"""
    return f"""
        define void @handle(i32 %signal, ptr %info, ptr %context) {{
            {places}
            %code = load ptr, ptr %ip
            %opcode = load i16, ptr %code, align 1
            %is.cpuid = icmp eq i16 %opcode, u0xA20F
            br i1 %is.cpuid, label %cpuid, label %crash
        crash:
            call void asm sideeffect "ud2", ""()
            unreachable
        cpuid:
            %leaf = load i32, ptr %ax
            %subleaf = load i32, ptr %cx
            %features = icmp eq i32 %leaf, 7
            %first = icmp eq i32 %subleaf, 0
            {system_call("allowed", trap=False)}
            %answer = call {{i64, i64, i64, i64}} asm sideeffect "cpuid", "={{ax}},={{bx}},={{cx}},={{dx}},0,2"
                (i32 %leaf, i32 %subleaf)
            {system_call("trapped", trap=True)}
            {answers}
            %next = getelementptr i8, ptr %code, i64 2
            store ptr %next, ptr %ip
            ret void
        }}"""
