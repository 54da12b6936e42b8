// A program's ray query in GLSL. A scene's address is that of its top-level acceleration structure.
#extension GL_EXT_ray_query : require
#extension GL_EXT_ray_tracing : enable

int tn_ray_query(int64_t scene, inout float ray[8]) {
  rayQueryEXT query;
  rayQueryInitializeEXT(query, accelerationStructureEXT(unpackUint2x32(uint64_t(scene))),
                        gl_RayFlagsOpaqueEXT, 0xffu, vec3(ray[0], ray[1], ray[2]), ray[6],
                        vec3(ray[3], ray[4], ray[5]), ray[7]);
  while (rayQueryProceedEXT(query)) {
  }
  if (rayQueryGetIntersectionTypeEXT(query, true) == gl_RayQueryCommittedIntersectionNoneEXT) {
    return -1;
  }
  ray[7] = rayQueryGetIntersectionTEXT(query, true);
  return rayQueryGetIntersectionPrimitiveIndexEXT(query, true);
}
