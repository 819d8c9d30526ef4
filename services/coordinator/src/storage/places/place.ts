/** Where the bytes of packs rest. A file is written once, under a name that is never used again. */
export interface Place {
  /** As the table of packs has it. */
  readonly name: string;
  /** A file, for people. */
  describe(file: string): string;
  /** Resolves once the file would survive a loss of power. */
  write(file: string, bytes: Uint8Array): Promise<void>;
  /** Undefined if there is no such file. A file that ends early gives fewer bytes. */
  read(file: string, start: number, end: number): Promise<Uint8Array | undefined>;
  /** Removing a file that isn't there is no error. */
  remove(file: string): Promise<void>;
}
