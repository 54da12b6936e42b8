// The SDK's units, planes and cubes, under OpenCL's names. A program does not get this file, so
// that hand-written source may use these names for its own.
#define WORK_GROUP_SIZE UNITS
#define SUB_GROUP_SIZE PLANE
#define work_group_id() get_group_id(0)
#define local_id() ((int)get_local_id(0))
