export { enrol, type NodeIdentity, readEnrolment } from "./enrolment.ts";
export { type Executor, type ExecutorOptions, startExecutor } from "./executor.ts";
