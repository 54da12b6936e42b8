// The SDK's units, planes and cubes, under Vulkan's names. A program does not get this file, so
// that hand-written source may use these names for its own.
#define WORKGROUP_SIZE UNITS
#define SUBGROUP_SIZE PLANE
#define workgroup_id cube_number
