export { type Executor, type ExecutorOptions, startExecutor } from "./executor.ts";
export { askCluster, inspectMachine, type MachineFacts } from "./inspect.ts";
export { enrol, type NodeIdentity, readEnrolment, saveEnrolment } from "./node/enrolment.ts";
export { clusterRestored } from "./node/heartbeat.ts";
