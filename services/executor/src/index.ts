export { type Executor, type ExecutorOptions, startExecutor } from "./executor.ts";
export { clusterRestored } from "./link/heartbeat.ts";
export { enrol, type NodeIdentity, readEnrolment, saveEnrolment } from "./node/enrolment.ts";
