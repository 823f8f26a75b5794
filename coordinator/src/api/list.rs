//! Listing runs, a page at a time.

use convoke_proto::{ListRunsRequest, ListRunsResponse, Run, RunStatus};
use convoke_store::{RunFilter, StoredRun};
use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Control,
    error::{Error, Result},
};

/// A run that is not at rest has no summary, so listing it takes a read of its own.
pub(super) const READS_AT_ONCE: usize = 16;
/// Redis does nothing else while it lists.
const MOST_RUNS_PER_READ: u32 = 2048;
/// How far either way a bookmark is looked for, before every run is read to find it.
const DRIFT: u32 = 32;

/// The last run of a page. Runs come and go between pages, so its position is only where to look first.
struct Bookmark {
    position: u32,
    started_at_ms: u64,
    run_id: String,
}

impl Bookmark {
    fn parse(token: &str) -> Option<Self> {
        let mut parts = token.splitn(3, '.');
        let (position, started_at_ms) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(Self { position, started_at_ms, run_id: parts.next()?.to_owned() })
    }

    fn token(&self) -> String {
        format!("{}.{}.{}", self.position, self.started_at_ms, self.run_id)
    }
}

impl Control {
    pub(super) async fn list(&self, request: ListRunsRequest) -> Result<ListRunsResponse> {
        if request.statuses().count() < request.statuses.len()
            || request.statuses().any(|it| it == RunStatus::Unspecified)
        {
            return Err(Error::invalid("one of the statuses to list is unknown"));
        }
        let wrong = || Error::invalid("page_token must be the next_page_token of an earlier response");
        let token = Some(&request.page_token).filter(|token| !token.is_empty());
        let mut last = token.map(|token| Bookmark::parse(token).ok_or_else(wrong)).transpose()?;
        // One more than was asked for shows whether there is another page.
        let mut batch = if request.limit == 0 { u32::MAX } else { request.limit.saturating_add(1) };
        let (mut runs, mut page_end) = (Vec::new(), String::new());
        loop {
            let (first, stored) = self.after(&request.cwd, last.as_ref(), batch.min(MOST_RUNS_PER_READ)).await?;
            // A short batch proves nothing, since a store leaves out a run that it cannot read.
            let mut is_the_end = true;
            let views = stream::iter(stored).map(|stored| self.view(stored)).buffered(READS_AT_ONCE);
            let mut views = views.zip(stream::iter(first..)).map(|(run, position)| run.map(|run| (position, run)));
            while let Some((position, run)) = views.try_next().await? {
                // One that was deleted just now reads as an empty journal.
                if run.run_id.is_empty() {
                    continue;
                }
                is_the_end = false;
                let bookmark =
                    last.insert(Bookmark { position, started_at_ms: run.started_at_ms, run_id: run.run_id.clone() });
                if !fits(&run, &request) {
                    continue;
                }
                if !page_end.is_empty() {
                    return Ok(ListRunsResponse { runs, next_page_token: page_end });
                }
                runs.push(run);
                if runs.len() == request.limit as usize {
                    page_end = bookmark.token();
                }
            }
            if is_the_end {
                return Ok(ListRunsResponse { runs, next_page_token: String::new() });
            }
            batch = batch.saturating_mul(4);
        }
    }

    /// Up to `limit` of the runs that are older than the bookmark, and the position of the first.
    async fn after(&self, cwd: &str, bookmark: Option<&Bookmark>, limit: u32) -> Result<(u32, Vec<StoredRun>)> {
        let cwd = Some(cwd.to_owned()).filter(|cwd| !cwd.is_empty());
        let list = |skip, limit| self.runs.list(RunFilter { cwd: cwd.clone(), skip, limit, ..RunFilter::default() });
        let Some(bookmark) = bookmark else { return Ok((0, list(0, Some(limit)).await?)) };

        let from = bookmark.position.saturating_sub(DRIFT);
        let mut near = list(from, Some(limit + 2 * DRIFT + 1)).await?;
        if let Some(index) = near.iter().take(2 * DRIFT as usize + 1).position(|run| run.run_id == bookmark.run_id) {
            return Ok((from + index as u32 + 1, near.split_off(index + 1)));
        }
        let all = list(0, None).await?;
        let passed = match all.iter().position(|run| run.run_id == bookmark.run_id) {
            Some(position) => position + 1,
            None => self.count_newer(&all, bookmark.started_at_ms).await?,
        };
        let rest = all.into_iter().skip(passed).take(limit as usize);
        Ok((passed as u32, rest.collect()))
    }

    async fn count_newer(&self, runs: &[StoredRun], started_at_ms: u64) -> Result<usize> {
        for (position, stored) in runs.iter().enumerate() {
            if (1..=started_at_ms).contains(&self.view(stored.clone()).await?.started_at_ms) {
                return Ok(position);
            }
        }
        Ok(runs.len())
    }
}

fn fits(run: &Run, request: &ListRunsRequest) -> bool {
    let same = |wanted: &str, actual: &str| wanted.is_empty() || wanted.trim().eq_ignore_ascii_case(actual);
    (request.statuses.is_empty() || request.statuses.contains(&run.status))
        && same(&request.name, &run.name)
        && same(&request.started_by, &run.started_by)
}
