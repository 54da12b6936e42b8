// PROGRAM: the SDK's emitter writes all that a unit does.

void main() { TN_PROGRAM }
