// The page's own types, and short names for parts of the server's. Only the type checker reads this.

import type { Calls, Described, Status } from "./types.js";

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

export type Arguments<Name extends keyof Calls> = Calls[Name]["arguments"];
/** With the images of the reply, as addresses. */
export type Result<Name extends keyof Calls> = Calls[Name]["result"] & { images: string[] };

export type Place = Required<Arguments<"page_files">["at"]>;
export type Sides = Pick<Arguments<"page_changes">, "turn" | "from" | "to">;
export type Directory = Extract<Described, { kind: "directory" }>;
export type Text = Extract<Described, { kind: "text" }>;

type KeysOfAny<Union> = Union extends unknown ? keyof Union : never;
/** A union in which a field of one member can be read on all, as `undefined` on the others. */
export type Open<Union, Keys extends PropertyKey = KeysOfAny<Union>> = Union extends unknown
  ? Union & Partial<Record<Exclude<Keys, keyof Union>, undefined>>
  : never;
