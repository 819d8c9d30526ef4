/**
 * A prepared statement keeps its plan, and one made while a table was small would go on reading all of it. Every query
 * looks rows up by an index, so the other plans are turned off. Behind a pooler each statement is planned afresh.
 */
export const plannerSettings = {
  enable_seqscan: "off",
  enable_hashjoin: "off",
  enable_mergejoin: "off",
  plan_cache_mode: "force_generic_plan",
  jit: "off",
  // With the default of 4 MB, a search for a frequent word among a million sessions checks every row again.
  work_mem: "64MB",
};
