export interface Service {
  role: "coordinator" | "executor" | "cli";
  /** Tells this process from others of its role. For an executor, the node's name. */
  instance: string;
}
