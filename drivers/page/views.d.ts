// The page's own types, and short names for parts of the server's. Only the type checker reads this.

import type { Calls, ChangedFile, Changes, Described, Row, Status } from "./types.js";

/** What a view is given. */
export interface Screen {
  params: URLSearchParams;
  status: Status;
  /** The store's, as it was last seen. */
  version(): string | undefined;
  /** It aborts when another view is opened. */
  signal: AbortSignal;
  /** `refresh` runs whenever the store has changed, and every second while `isMoving` says so. */
  onChange(refresh: () => Promise<void>, isMoving?: () => boolean): void;
}

export type Child = Node | string | false | null | undefined | Child[];
export type View = (screen: Screen) => Promise<Child>;

export type Arguments<Name extends keyof Calls> = Calls[Name]["arguments"];
export type Result<Name extends keyof Calls> = Calls[Name]["result"];

export type Place = Required<Arguments<"page_files">["at"]>;
export type Part = NonNullable<Arguments<"page_changes">["part"]>;

/** What a view adds to a diff. */
export interface DiffSource {
  fetchPart(part: Part): Promise<Changes>;
  /** Beside a file's or a folder's name. */
  actions(file: ChangedFile): Child;
  /** Beside a directory in the list of files. */
  folderActions?(path: string): Child;
  /** Above each run of changed rows. */
  hunkBar?(file: ChangedFile, rows: Row[]): Child;
  /** Whether it may have changed although the store has not. */
  isMoving?(): boolean;
  /** In place of the files, if there are none. */
  nothing: Child;
}

/** Where a person is in a view. */
export interface Bookmark {
  /** Of what is open, ticked or made longer, by its key. */
  states: Record<string, number>;
  /** How far each is scrolled. */
  panes: Record<string, number>;
  scroll: number;
  /** The first row or card in sight, and where it stands. */
  anchor?: [string, number];
  /** The last one in sight. */
  last?: string;
  focus?: string;
}

export type Directory = Extract<Described, { kind: "directory" }>;
export type Text = Extract<Described, { kind: "text" }>;

type KeysOfAny<Union> = Union extends unknown ? keyof Union : never;
/** A union in which a field of one member can be read on all, as `undefined` on the others. */
export type Open<Union, Keys extends PropertyKey = KeysOfAny<Union>> = Union extends unknown
  ? Union & Partial<Record<Exclude<Keys, keyof Union>, undefined>>
  : never;
