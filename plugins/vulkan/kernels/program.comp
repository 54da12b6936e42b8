// PROGRAM: the SDK's emitter writes all that a unit does.

void main() { run_program(int64_t(first_cube + gl_WorkGroupID.x)); }
