// What the server's calls take and give. Only the type checker reads this.

export interface Status {
  project: string;
  read_only: boolean;
  version: string;
}

/** What a view is given. */
export interface Screen {
  params: URLSearchParams;
  status: Status;
  /** It aborts when another view is opened. */
  signal: AbortSignal;
  /** Runs whenever the store has changed. */
  onChange(refresh: () => Promise<void>): void;
}

export type Child = Node | string | false | null | undefined | Child[];
export type View = (screen: Screen) => Promise<Child>;

export type Genre = "log" | "other";

export interface Place {
  source: string;
  path: string;
}

export interface PathChange {
  path: string;
  change: "added" | "modified" | "deleted" | "renamed";
  from?: string;
}

export interface Extent {
  changes: PathChange[];
  files: number;
  added?: number;
  removed?: number;
}

export interface Turn extends Extent {
  turn: number;
  kind: "agent" | "outside" | "undo" | "manual";
  at: string;
  client?: string;
  label: string;
  steps: number;
  undone: boolean;
  overlapping?: boolean;
  gaps?: string[];
  step_list?: (Extent & { step: string; at: string; tool: string })[];
}

export interface Turns {
  turns: Turn[];
  first?: { turn: number; at: string };
  gaps?: { at: string; cause: string; count: number }[];
  skipped_count?: number;
  next_cursor?: string;
}

export interface Explained {
  path: string;
  reason: string;
}

export interface PassedOver {
  count: number;
  files: Explained[];
}

export interface Undone {
  status: "done" | "done_in_part" | "dry_run" | "conflict";
  of: string;
  changes: PathChange[];
  files: number;
  turn?: number;
  conflicts?: Explained[];
  left_alone?: Explained[];
  failed?: string[];
  warnings?: string[];
}

export interface Cell {
  n: number;
  words: { text: string; marked?: boolean }[];
  begins_late?: boolean;
  truncated?: boolean;
}

export interface Row {
  skipped: number;
  changed: boolean;
  old: Cell | null;
  new: Cell | null;
}

export interface Version {
  hash: string;
  size: number;
  mode: string;
}

export type ChangedFile = PathChange & { old: Version | null; new: Version | null } & (
    | { content: "text"; added: number; removed: number; rows: Row[]; next_row: number | null }
    | { content: "image" | "binary" }
    | { content: "omitted"; reason: string }
  );

export type Sides = { turn: string } | { from: string; to: string };

export interface Changes {
  file_count: number;
  names: PathChange[];
  files: ChangedFile[];
  left_out: Explained[];
  warning: string | null;
}

export interface Entry {
  name: string;
  is_directory: boolean;
  size: number;
  link: string | null;
}

export interface Directory {
  kind: "directory";
  entries: Entry[];
  entry_count: number;
  passed_over: PassedOver;
}

export type Described = { command: string | null } & (
  | Directory
  | ({ size: number; hash: string | null } & (
      { kind: "text"; genre: Genre } | { kind: "image" } | { kind: "closed"; reason: string }
    ))
);

export type Text = Extract<Described, { kind: "text" }>;

export interface Line {
  path: string | null;
  n: number;
  strokes: { text: string; colour?: string; background?: string; bold?: boolean }[];
  truncated: boolean;
}

export interface Lines {
  total_lines: number | null;
  lines: Line[];
  next_cursor: string | null;
  passed_over: PassedOver;
  warning: string | null;
}

export interface Run {
  id: string;
  command: string;
  started_at: string;
  status?: number;
  signal?: number;
  is_running: boolean;
  printed_bytes?: number;
}

export interface Stash {
  id: string;
  name: string;
  tags: string[];
  file_count: number;
  total_size: number;
  created_at: string;
  expires_at?: string;
  secrets_found?: string;
  source_path?: string;
  frees?: number;
}

export interface Credit {
  at?: string;
  by?: string;
  message?: string;
}

export interface Hit {
  kind?: "run" | "blob" | "note" | "turn";
  stash_id?: string;
  hash?: string;
  subject?: string;
  command?: string;
  turn?: number;
  part?: "prompt" | "removed" | "added";
  prompt?: string;
  project?: string;
  file?: string;
  line?: number;
  text: string;
}

export interface Portion {
  project: string | null;
  kind: string;
  bytes: number;
}

export interface Dropped {
  stashes: Stash[];
  frees: number;
  freed_bytes: number;
  failed: { id: string; error: string }[];
}

export interface UndoRequest {
  turn?: number;
  step?: number;
  paths?: string[];
  redo?: boolean;
}

type Nothing = Record<string, never>;
type Listed<T> = { result: T[]; next_cursor?: string };

/** The images of a reply, as addresses. */
export interface WithImages {
  images: string[];
}

export interface Calls {
  page_status: [Nothing, Status];
  page_turns: [{ path?: string; author?: string; steps?: boolean; limit: number; cursor?: string }, Turns];
  page_runs: [{ limit: number }, { runs: Run[]; total: number }];
  page_notes: [Nothing, { notes: (Credit & { name: string; heads: string[] })[] }];
  page_changes: [Sides & { filter: string; first_file: number; first_row?: number }, Changes];
  page_files: [{ at: Place; first_entry?: number }, Described];
  page_picture: [{ at: Place }, { width: number; height: number; scaled: boolean }];
  page_lines: [
    { at: Place; genre?: Genre; start_line?: number; line_count?: number; grep?: string; cursor?: string },
    Lines,
  ];
  page_digest: [{ at: Place }, { lines: [number, string][]; cause: number | null }];
  page_space: [Nothing, { portions: Portion[]; stashes: Stash[]; stash_count: number }];
  page_weigh: [{ ids: string[] }, Dropped];
  page_drop: [{ ids: string[] }, Dropped];
  cas_diff: [
    { from: string; to: string },
    { image?: { changed_pixels: number; region_count: number }; image_error?: string },
  ];
  evo_log: [
    { subject: string; limit: number; cursor?: string },
    { heads: string[]; revisions: (Credit & { hash: string; parents: string[] })[]; next_cursor?: string },
  ];
  fcheap_list: [{ tag?: string; include_expired?: boolean; limit: number; cursor?: string }, Listed<Stash>];
  fcheap_search: [
    { query: string; kinds: string[]; since: string; path: string; limit: number },
    Listed<Hit> & { warning?: string; passed_over?: PassedOver },
  ];
  fcheap_vacuum: [Nothing, { freed_bytes: number; warning?: string }];
  page_undo: [UndoRequest & { dry_run: boolean }, Undone];
}
