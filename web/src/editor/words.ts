export interface Word {
  label: string;
  /** A function's parameters. */
  detail?: string;
  info: string;
}

export interface Global extends Word {
  members: Word[];
  /** The keys of its `options` parameter. */
  options: Word[];
}
