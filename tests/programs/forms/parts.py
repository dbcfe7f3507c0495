HELPER = """
__device__ int helper(int v) {
  int doubled = v * 2;
  return doubled - v;  // @other_module
}
"""
