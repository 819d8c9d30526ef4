// What `baton join` says on stdout, and how `baton up` knows it from its own node.

export const nodeRuns = {
  line: (name: string): string => `Node ${name} is running. To run it again later: baton join`,
  pattern: /^Node (.+) is running\. /,
};

export const nodeDismissed = {
  line: (name: string): string => `Node ${name} was dismissed by the cluster.`,
  pattern: / was dismissed by the cluster\.$/,
};
