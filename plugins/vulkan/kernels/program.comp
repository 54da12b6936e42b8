// PROGRAM: the SDK's emitter writes all that an invocation does.

void main() { TN_PROGRAM }
