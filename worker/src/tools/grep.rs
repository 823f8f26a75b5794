//! `grep`: the lines of files that match a regular expression.

use std::{
    fs::File,
    io::{self, ErrorKind},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use globset::GlobMatcher;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};

use super::{
    Arguments, Call, Reply,
    output::{clipped_line, counted},
    read::{self, Wanted, explain},
    walk::{Findings, compile_glob, starting_point, walk},
};
use crate::sandbox::paths::{open_folder, open_listed, split};

const DEFAULT_LIMIT: usize = 200;
const MOST_CONTEXT: usize = 100;
const SHOWN_OF_A_LINE: usize = 500;
/// A line has to fit in memory to be searched.
const LONGEST_LINE: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Content,
    Files,
    Count,
}

struct Search<'a> {
    call: &'a Call<'a>,
    matcher: RegexMatcher,
    mode: Mode,
    context: usize,
    findings: Findings,
}

pub(super) fn grep(call: &Call<'_>, arguments: &Arguments) -> Reply {
    let search = Search::new(call, arguments)?;
    let given = arguments.optional_text("path")?.unwrap_or(".");
    let root = starting_point(call, given)?;
    let filter = arguments.optional_text("glob")?.map(Filter::new).transpose()?;
    let unread = AtomicUsize::new(0);

    if root.is_dir() {
        let (search, root, filter, unread) = (&search, &root, &filter, &unread);
        walk(call, root, None, || {
            let (mut searcher, matcher, mut folder) = (search.searcher(), search.matcher.clone(), LastFolder(None));
            move |entry| {
                let path = entry.path();
                if entry.file_type().is_some_and(|kind| kind.is_file())
                    && filter.as_ref().is_none_or(|filter| filter.admits(call, root, path))
                    && let Err(error) = folder.open(path).and_then(|it| search.file(&mut searcher, &matcher, path, it))
                    && error.kind() != ErrorKind::NotFound
                {
                    unread.fetch_add(1, Ordering::Relaxed);
                }
            }
        })?;
    } else {
        let searched = read::open(&root).and_then(|it| search.file(&mut search.searcher(), &search.matcher, &root, it));
        searched.map_err(|error| explain("search", given, &error))?;
    }

    let (text, more) = search.findings.page();
    Ok(match unread.into_inner() {
        _ if more => format!("{text}[There are more. Narrow the search, or raise limit.]"),
        0 if text.is_empty() => "No matches.".into(),
        0 => text,
        unread => format!("{text}[Not searched: {}, unreadable or with a line over 32 MiB.]", counted(unread, "file")),
    })
}

impl<'a> Search<'a> {
    fn new(call: &'a Call<'a>, arguments: &Arguments) -> Result<Self, String> {
        let mode = match arguments.optional_text("output_mode")? {
            None | Some("content") => Mode::Content,
            Some("files_with_matches" | "files") => Mode::Files,
            Some("count") => Mode::Count,
            Some(_) => return Err("`output_mode` must be content, files_with_matches or count".into()),
        };
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(arguments.flag("ignore_case")?)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(arguments.text("pattern")?)
            .map_err(|error| format!("{error}\nA pattern matches within one line. Escape literal ( [ {{ with \\"))?;
        let context = arguments.count("context")?.filter(|_| mode == Mode::Content).unwrap_or(0).min(MOST_CONTEXT);
        let findings = Findings::new(arguments.count("limit")?.unwrap_or(DEFAULT_LIMIT));
        Ok(Self { call, matcher, mode, context, findings })
    }

    fn searcher(&self) -> Searcher {
        SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(LONGEST_LINE))
            .line_number(self.mode == Mode::Content)
            .before_context(self.context)
            .after_context(self.context)
            .build()
    }

    fn file(&self, searcher: &mut Searcher, matcher: &RegexMatcher, path: &Path, file: File) -> io::Result<()> {
        if self.findings.is_full_before(path) {
            return Ok(());
        }
        let mut hits = Hits { search: self, path, lines: Vec::new(), bytes: 0, count: 0 };
        let outcome = searcher.search_reader(matcher, Wanted(self.call, file), &mut hits);
        if hits.count > 0 {
            let lines = match self.mode {
                Mode::Content => hits.lines,
                Mode::Files => vec![self.call.policy.display(path)],
                Mode::Count => vec![format!("{}:{}", self.call.policy.display(path), hits.count)],
            };
            self.findings.add(path, lines);
        }
        outcome
    }
}

/// What has been found in one file.
struct Hits<'a> {
    search: &'a Search<'a>,
    path: &'a Path,
    lines: Vec<String>,
    bytes: usize,
    count: usize,
}

impl Hits<'_> {
    /// Says whether there is room for more.
    fn show(&mut self, separator: char, number: Option<u64>, text: &str) -> bool {
        let path = self.search.call.policy.display(self.path);
        let line = format!("{path}{separator}{}{separator}{text}", number.unwrap_or(0));
        self.bytes += line.len() + 1;
        self.lines.push(line);
        !self.search.findings.overflows(self.lines.len(), self.bytes)
    }

    /// Of a long line, the part around the match.
    fn excerpt(&self, line: &[u8]) -> String {
        let found = (line.len() > SHOWN_OF_A_LINE).then(|| self.search.matcher.find(line).ok()?).flatten();
        match found.filter(|it| it.end() > SHOWN_OF_A_LINE).map(|it| it.start().saturating_sub(SHOWN_OF_A_LINE / 4)) {
            Some(start @ 1..) => format!("[line cut] {}", clipped_line(&line[start..], SHOWN_OF_A_LINE)),
            _ => clipped_line(line, SHOWN_OF_A_LINE),
        }
    }
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.count += 1;
        Ok(match self.search.mode {
            Mode::Content => self.show(':', found.line_number(), &self.excerpt(found.bytes())),
            Mode::Files => false,
            Mode::Count => true,
        })
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext<'_>) -> io::Result<bool> {
        let has_room = self.show('-', near.line_number(), &clipped_line(near.bytes(), SHOWN_OF_A_LINE));
        Ok(has_room || self.count == 0)
    }
}

/// The `glob` argument. A leading `!` turns it round.
struct Filter {
    matcher: GlobMatcher,
    wanted: bool,
}

impl Filter {
    fn new(glob: &str) -> Result<Self, String> {
        let pattern = glob.trim_start_matches('!').trim_start_matches("./");
        let anywhere = if pattern.contains('/') { "" } else { "**/" };
        Ok(Self { matcher: compile_glob(&format!("{anywhere}{pattern}"))?, wanted: !glob.starts_with('!') })
    }

    /// Models write the pattern from the folder searched, or else from the working folder.
    fn admits(&self, call: &Call<'_>, root: &Path, path: &Path) -> bool {
        let matches = self.matcher.is_match(path.strip_prefix(root).unwrap_or(path))
            || self.matcher.is_match(call.policy.display(path));
        matches == self.wanted
    }
}

/// Files come folder by folder, so the safe but slow way to a folder is taken once for each.
struct LastFolder(Option<(PathBuf, OwnedFd)>);

impl LastFolder {
    fn open(&mut self, path: &Path) -> io::Result<File> {
        let (parent, name) = split(path)?;
        let last = match self.0.take().filter(|(last, _)| last.as_os_str() == parent.as_os_str()) {
            Some(last) => last,
            None => (parent.into(), open_folder(parent, false)?),
        };
        open_listed(&self.0.insert(last).1, name)
    }
}
