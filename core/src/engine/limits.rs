//! Every limit that a client can meet. The manual's page on limits lists the same ones.

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// Content carried inside a request or a reply. fjs has the same limit, and it defines which
/// blobs can be revisions.
pub const INLINE_BYTES: usize = 128 * KIB;

/// The text of one page. Clients refuse results near 25,000 tokens.
pub const PAGE_BYTES: usize = 32 * KIB;

/// The same for a brief server, unless the call asks for more.
pub const BRIEF_PAGE_BYTES: usize = 8 * KIB;

/// The same for `cairn ui`.
pub const UI_PAGE_BYTES: usize = 512 * KIB;

/// What is said of one revision.
pub const MESSAGE_BYTES: usize = 2 * KIB;

/// One request line or HTTP body: room for inline content in its longest JSON spelling.
pub const REQUEST_BYTES: usize = 4 * MIB;

/// One reply line. The TypeScript SDKs hang up at 10 MiB.
pub const REPLY_BYTES: usize = 8 * MIB;

/// Levels of JSON, so that parsing cannot overflow the stack.
pub const JSON_DEPTH: usize = 100;

/// Unanswered requests on one connection, after which reading pauses. Also the size of a batch.
pub const REQUESTS_IN_FLIGHT: usize = 64;

/// A stash's name, tags, tool and source together, so that its summary always fits a page.
pub const LABEL_BYTES: usize = 8 * KIB;

/// The custom fields and source path of a stash that is imported or pulled, for the same reason.
pub const CUSTOM_BYTES: usize = 20 * KIB;

/// Paths or patterns in one argument, each of which is tried on every file.
pub const PATHS_PER_CALL: usize = 1000;

/// Legacy HTTP sessions whose end is remembered.
pub const HTTP_SESSIONS: usize = 1024;

/// One line as `cas_read` shows it. Escaped as JSON, the longest still fits a page.
pub const LINE_BYTES: usize = 4 * KIB;

/// The same where the person asks the page for all of one.
pub const WHOLE_LINE_BYTES: usize = 256 * KIB;
/// Lines of context around a match.
pub const CONTEXT_LINES: u64 = 1000;

/// A search query or a pattern.
pub const QUERY_BYTES: usize = 16 * KIB;

/// Hits of one search.
pub const HITS: usize = 1000;

/// How long one search goes on finding the documents of what is kept, and then indexing the new ones.
pub const LISTING_SECONDS: i64 = 3;
pub const INDEXING_SECONDS: i64 = 5;

/// The largest file, blob or run that a search indexes by itself, and what it indexes of one turn.
pub const ON_DEMAND_BYTES: u64 = 64 * MIB as u64;

/// A file whose changed lines are indexed with a turn.
pub const TURN_FILE_BYTES: u64 = 4 * MIB as u64;

/// The loose blobs that a search of several kinds lists.
pub const SEARCHED_BLOBS: usize = 50_000;

/// How long one call goes on embedding before it reports what is pending.
pub const EMBEDDING_TIME: core::time::Duration = core::time::Duration::from_secs(20);

/// One file of a codebase that `fcheap_connect` considers. Larger ones are data, or generated.
pub const SOURCE_FILE_BYTES: usize = MIB;

/// One side of a line diff or merge, which must be held in memory whole.
pub const DIFF_BYTES: usize = 16 * MIB;

/// A binary file in a patch that is read rather than applied. Its data is of no use to a reader.
pub const SHOWN_BINARY_BYTES: usize = 4 * KIB;

/// The deleted and added files that are compared with each other to find renames with edits.
pub const RENAME_FILES: usize = 2000;

/// What is read to find renames, for those with edits and again for those without.
pub const RENAME_BYTES: u64 = 64 * MIB as u64;

/// Pixels that an image's header may claim before it is decoded.
pub const IMAGE_PIXELS: u64 = 100_000_000;

/// Those of two images that are compared, laid over each other.
pub const COMPARED_PIXELS: u64 = 50_000_000;

/// Those of all the frames of an animation that is compared.
pub const COMPARED_FRAME_PIXELS: u64 = 500_000_000;
/// Models refuse an image with a longer edge.
pub const IMAGE_EDGE: u32 = 8000;

/// An image as it is sent to a model.
pub const IMAGE_REPLY_BYTES: usize = MIB;

/// An image file, which must be held in memory whole to be decoded.
pub const IMAGE_FILE_BYTES: usize = 128 * MIB;

/// A download by `cas_add`.
pub const DOWNLOAD_BYTES: u64 = 1 << 30;

/// The whole of a download, redirects included.
pub const DOWNLOAD_SECONDS: u64 = 300;

/// Silence from a server before a download is given up.
pub const DOWNLOAD_STALL_SECONDS: u64 = 15;

/// Redirects followed by a download.
pub const DOWNLOAD_REDIRECTS: usize = 5;

/// The stored listing of one directory: about five million names.
pub const TREE_BYTES: usize = 256 * MIB;

/// The files and directories that are protected before one tool. More cannot be linked in the time that a hook has.
pub const PROTECTED_FILES: usize = 200_000;

/// What is copied before one tool, where it can be neither linked nor cloned. The same time bounds it.
pub const PROTECTED_COPY_BYTES: u64 = 512 * MIB as u64;

/// One of git's hooks, or a file of a merge or rebase under way.
pub const GIT_FILE_BYTES: u64 = 4 * MIB as u64;

/// One text in a hook's payload, such as a command's output or a file that is edited.
pub const HOOK_TEXT_BYTES: usize = 2 * MIB;
/// The output that Gemini sends to a hook. It keeps 16 MiB at most, which JSON's escapes make longer.
pub const HOOK_OUTPUT_BYTES: usize = 24 * MIB;

/// A turn's label.
pub const LABEL_CHARACTERS: usize = 200;

/// What an agent is told of its conversation after a compaction or a resume.
pub const RECAP_BYTES: usize = 1500;
/// What it is told of another's unfinished work, or of an undo.
pub const NOTICE_BYTES: usize = 300;

/// A command line, as a run or a turn keeps it.
pub const COMMAND_BYTES: usize = 2 * KIB;

/// A digest, unless the call asks for another size.
pub const DIGEST_BYTES: usize = 4 * KIB;

/// The budget of a digest or a read. A smaller one has no room for a line beside what must be said.
pub const BUDGET_BYTES: core::ops::RangeInclusive<usize> = 256..=MIB;

/// The files of a stash that one digest reads.
pub const DIGEST_FILES: usize = 1000;

/// The runs that a project keeps.
pub const KEPT_RUNS: usize = 2000;

/// Archives and compressed streams, one inside another.
pub const NESTING: u8 = 6;

/// What the layers of a stored file may expand to, together: this many times its size, and a fixed amount more.
pub const EXPANSION_FACTOR: u64 = 100;
pub const READ_EXPANSION_BYTES: u64 = 1 << 30;
pub const INDEX_EXPANSION_BYTES: u64 = 64 * MIB as u64;

/// A file that the secret scan opens, and all that it may expand to. Every save waits for the scan.
pub const SCANNED_ARCHIVE_BYTES: u64 = 32 * MIB as u64;
pub const SCAN_EXPANSION_BYTES: u64 = 128 * MIB as u64;

/// A zip archive, which is held in memory whole. Also any archive on standard input.
pub const ZIP_BYTES: usize = 256 * MIB;

/// A PDF, or a zip archive inside something else. Also all the instructions that draw a PDF's pages.
pub const DOCUMENT_BYTES: usize = 64 * MIB;

/// How long a grep waits for its pattern: this long, and a second more for each `GREP_BYTES_A_SECOND` searched.
pub const GREP_SECONDS: i64 = 10;
pub const GREP_BYTES_A_SECOND: u64 = 4 * MIB as u64;

/// The matches that are counted in one line.
pub const MATCHES_PER_LINE: usize = 1000;

/// What a store keeps of what it has read on remotes.
pub const REMOTE_CACHE_BYTES: usize = 512 * MIB;
pub const REMOTE_CACHE_FILES: usize = 16_384;

/// Each half of a file of a remote's index, which is held in memory.
pub const REMOTE_INDEX_BYTES: usize = 1024 * MIB;

/// The shortest key that a remote is made with. Whoever has the bucket can guess at leisure.
pub const REMOTE_KEY_CHARACTERS: usize = 16;

/// A file of ignore rules, or of git's settings.
pub const GITIGNORE_BYTES: usize = MIB;

/// The free space that a run leaves to the hooks: half of what there was when it began, within these bounds.
pub const SPARED_DISK_BYTES: core::ops::RangeInclusive<u64> = 8 * MIB as u64..=256 * MIB as u64;

/// Of the paths that a turn wrote and cairn could not keep, so many are remembered.
pub const UNSEEN_PATHS: usize = 16;
