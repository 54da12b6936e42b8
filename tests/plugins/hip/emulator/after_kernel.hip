// What the emulator needs to know of the kernel before this file.
extern "C" __attribute__((weak, visibility("hidden"))) char __start_lds[], __stop_lds[];

tenon::emulator::Machine tenon_emulated{
    [](const void* arguments) { ENTRY(*(const Arguments*)arguments); }, sizeof(Arguments), UNITS,
    __start_lds, __stop_lds};
