// Leaves the low byte of a buffer's address in its first byte. Only a kernel sees an address.
kernel void tenon_misalignment(global uchar* buffer) { buffer[0] = (uchar)(size_t)buffer; }
