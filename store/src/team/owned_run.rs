//! A run in the hands of its owner, whose thread talks to Redis over a connection of its own.
//!
//! Reports stay in the run's inbox until a commit covers them, so an owner that fails in any way simply lets go: the
//! next one replays the journal, adopts the jobs and reads on from there.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant},
};

use convoke_proto::{ErrorCode, Failure, Job, JobEnd, JobReport, Suspend, WorkerLost, job_end, now_ms};
use redis::{Cmd, Connection, FromRedisValue};

use super::{
    RedisStore,
    link::{CONNECT_PATIENCE, REPLY_PATIENCE, function, key},
    member::{Hold, Request},
    parcel::{INLINE_BYTES, INLINE_ROW_BYTES},
    reading::Entries,
};
use crate::{Commit, Inbound, OwnedRun, Result, StoreError, locked, pulse::Pulse, rows, runs::Wake};

/// A job that no worker has taken after this long is said to be waiting. Most are taken at once, and cost no record.
const NOTICEABLE_WAIT: Duration = Duration::from_millis(200);
/// Jobs that go on waiting are looked at less and less often, since a server may have a thousand runs in that state.
const RAREST_LOOK: Duration = Duration::from_secs(2);
/// How long a read of the inbox blocks, which is how long it may take to learn that the run is another's.
const LONGEST_READ: Duration = Duration::from_secs(1);
const ENTRIES_PER_READ: usize = 256;

pub(super) struct RedisRun {
    store: RedisStore,
    id: String,
    hold: Hold,
    connection: Option<Connection>,
    length: u64,
    adopted: Vec<u32>,
    /// The id of the last entry read from the inbox, and whether a commit has yet to cover it.
    cursor: (String, bool),
    /// The jobs that are not known to have reached a worker.
    unclaimed: HashMap<u32, Unclaimed>,
    next_look: Instant,
    look_every: Duration,
    /// The needs that Redis is known to list for this run.
    lanes: HashSet<String>,
    /// A read of the inbox went out behind the last commit, and its reply is yet to be taken.
    reading_ahead: bool,
    /// Dropped after the run has been released.
    pulse: Pulse,
}

struct Unclaimed {
    need: String,
    since: Instant,
    /// The core has been told that it waits, or an earlier owner's may have been.
    told: bool,
}

impl RedisRun {
    pub(super) fn boxed(
        store: RedisStore,
        request: &Request,
        id: &str,
        length: u64,
        jobs: Vec<(u32, Option<String>)>,
    ) -> Box<dyn OwnedRun> {
        let pulse = Pulse::new(length);
        locked(&store.0.owned).insert(id.into(), pulse.listener());
        let (hold, now) = (request.hold(id.into()).0, Instant::now());
        let adopted = jobs.iter().map(|(call, _)| *call).collect();
        let unclaimed = (jobs.into_iter())
            .map(|(call, need)| (call, Unclaimed { told: need.is_none(), need: need.unwrap_or_default(), since: now }))
            .collect();
        let cursor = ("0-0".to_owned(), false);
        Box::new(Self {
            store,
            id: id.into(),
            hold,
            connection: None,
            length,
            adopted,
            cursor,
            unclaimed,
            next_look: now,
            look_every: NOTICEABLE_WAIT,
            lanes: HashSet::new(),
            reading_ahead: false,
            pulse,
        })
    }

    fn fenced(&self, name: &str) -> Cmd {
        function(name).arg(&self.id).arg(&self.hold.token().0).take()
    }

    fn call<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        self.send_and_reply(&command.get_packed_command())
    }

    /// Gives the first reply that is due once `packed` commands are sent.
    fn send_and_reply<T: FromRedisValue>(&mut self, packed: &[u8]) -> Result<T> {
        // The read would hold these up. What it has found stays in the inbox.
        if std::mem::take(&mut self.reading_ahead) && !packed.is_empty() {
            self.connection = None;
        }
        if self.hold.is_lost() {
            return Err(StoreError::LeaseLost);
        }
        let link = &self.store.0.link;
        let mut query = || {
            let connection = match &mut self.connection {
                Some(connection) => connection,
                unmade => {
                    let made = link.client.get_connection_with_timeout(CONNECT_PATIENCE)?;
                    // Giving up costs a replay, so an owner has more patience than others.
                    made.set_read_timeout(Some(2 * REPLY_PATIENCE))?;
                    made.set_write_timeout(Some(2 * REPLY_PATIENCE))?;
                    unmade.insert(made)
                }
            };
            if !packed.is_empty() {
                connection.send_packed_command(packed)?;
            }
            redis::RedisResult::Ok(redis::from_redis_value(connection.recv_response()?.extract_error()?)?)
        };
        query().map_err(|error| link.unreachable(&error))
    }

    fn read_inbox(&self, patience: Duration) -> Cmd {
        let longest = if self.unclaimed.is_empty() { LONGEST_READ } else { self.look_every.min(LONGEST_READ) };
        let mut read = redis::cmd("XREAD");
        // Zero would mean for ever.
        read.arg("COUNT").arg(ENTRIES_PER_READ).arg("BLOCK").arg(patience.min(longest).as_millis().max(1) as u64);
        read.arg("STREAMS").arg(key("inbox", &self.id)).arg(&self.cursor.0);
        read
    }

    /// Each job is led by its call and the time, which the Lua functions read.
    fn add_jobs(&mut self, jobs: Vec<Job>, append: &mut Cmd) -> Result<()> {
        let (since, queued_at_ms) = (Instant::now(), now_ms());
        let mut lanes = BTreeMap::<_, Vec<_>>::new();
        for job in jobs {
            let parcel = self.store.0.folder.pack(&self.id, rows::encode_compressed(&job), INLINE_BYTES)?;
            let (need, queued) =
                (job.need(), [&job.call.to_be_bytes()[..], &queued_at_ms.to_be_bytes(), &parcel].concat());
            self.unclaimed.insert(job.call, Unclaimed { need: need.clone(), since, told: false });
            lanes.entry(need).or_default().push(queued);
        }
        for (need, jobs) in lanes {
            (self.look_every, self.next_look) = (NOTICEABLE_WAIT, self.next_look.min(since + NOTICEABLE_WAIT));
            if self.lanes.insert(need.clone()) {
                append.arg("l").arg(1).arg(&need);
            }
            append.arg("j").arg(jobs.len() + 1).arg(need).arg(jobs);
        }
        Ok(())
    }

    fn take_in(&mut self, field: &str, body: Vec<u8>) -> Result<Option<Inbound>> {
        let (kind, call) = field.split_at_checked(1).unwrap_or_default();
        let call = call.parse().unwrap_or(0);
        self.unclaimed.remove(&call);
        let end = match kind {
            "c" => return Ok(rows::decode(&body).ok().map(Inbound::Command)),
            "l" => job_end::Kind::WorkerLost(WorkerLost {}),
            "s" => job_end::Kind::Suspended(Suspend {}),
            _ => {
                let report = match self.store.0.folder.unpack(&self.id, body) {
                    Ok(bytes) => rows::decode_compressed(&bytes),
                    Err(StoreError::Corrupt { cause, .. }) => Err(cause.into()),
                    Err(error) => return Err(error),
                };
                match report {
                    Ok(report) => return Ok(Some(Inbound::Report(JobReport { call, ..report }))),
                    Err(_) if kind != "e" => return Ok(None),
                    Err(damage) => {
                        let message = format!("its worker's report cannot be read: {damage}");
                        job_end::Kind::Outcome(Failure::new(ErrorCode::AgentExecutionError, message).into())
                    }
                }
            }
        };
        Ok(Some(Inbound::Report(JobReport { call, progress: None, end: Some(JobEnd { kind: Some(end) }) })))
    }

    /// Finds out which jobs have been taken, and tells of those that waited.
    fn look_at_unclaimed(&mut self) -> Result<Vec<Inbound>> {
        let now = Instant::now();
        if now < self.next_look {
            return Ok(Vec::new());
        }
        self.next_look = now + NOTICEABLE_WAIT;
        if !self.unclaimed.values().any(|job| job.told || now >= job.since + NOTICEABLE_WAIT) {
            return Ok(Vec::new());
        }
        let taken: HashSet<u32> = self.call(redis::cmd("HKEYS").arg(key("holders", &self.id)))?;
        let mut news = Vec::new();
        self.unclaimed.retain(|&call, job| {
            if taken.contains(&call) {
                news.extend(job.told.then_some(Inbound::Waiting { call, need: None }));
            } else if !job.told && now >= job.since + NOTICEABLE_WAIT {
                job.told = true;
                news.push(Inbound::Waiting { call, need: Some(job.need.clone()) });
            }
            !taken.contains(&call)
        });
        self.look_every = if news.is_empty() { RAREST_LOOK.min(2 * self.look_every) } else { NOTICEABLE_WAIT };
        self.next_look = now + self.look_every;
        Ok(news)
    }
}

impl OwnedRun for RedisRun {
    fn adopted(&self) -> Vec<u32> {
        self.adopted.clone()
    }

    fn keeps_reports(&self) -> bool {
        true
    }

    fn append(&mut self, commit: Commit) -> Result<()> {
        let (due, length) = (due_argument(commit.wake()), self.length + commit.records.len() as u64);
        let Commit { records, restored_writes, undone_writes, jobs, signals, withdrawn, summary, then_waits } = commit;
        let finished = summary.as_ref().is_some_and(|run| run.status().is_finished());
        let unread = self.cursor.0.split_once('-').filter(|_| self.cursor.1);
        let unread = unread.map(|(time, count)| format!("{time}-{}", count.parse().unwrap_or(0u64) + 1));

        let mut append = self.fenced("append");
        append.arg(self.length).arg(length).arg(unread.unwrap_or_default()).arg(due);
        append.arg(summary.as_ref().map(rows::encode).unwrap_or_default()).arg(finished);
        let pack = |bytes, limit| self.store.0.folder.pack(&self.id, bytes, limit);
        for row in rows::pack(self.length, records) {
            append.arg("r").arg(3).arg(row.end);
            append.arg(pack(row.outlines, INLINE_ROW_BYTES)?).arg(pack(row.payloads, INLINE_ROW_BYTES)?);
        }
        for call in undone_writes {
            append.arg("u").arg(1).arg(call);
        }
        for (call, writes) in restored_writes {
            for write in writes {
                append.arg("v").arg(4).arg(call).arg(write.key).arg(write.version);
                append.arg(pack(write.value_json.into_bytes(), INLINE_BYTES)?);
            }
        }
        self.add_jobs(jobs, &mut append)?;
        if !signals.is_empty() {
            append.arg("s").arg(2 * signals.len());
            for (call, signal) in signals {
                append.arg(call).arg(prost::Message::encode_length_delimited_to_vec(&signal));
            }
        }
        if !withdrawn.is_empty() {
            append.arg("w").arg(withdrawn.len()).arg(withdrawn);
        }
        let mut packed = append.get_packed_command();
        if then_waits {
            self.read_inbox(Duration::MAX).write_packed_command(&mut packed);
        }
        if !self.send_and_reply::<bool>(&packed)? {
            return Err(StoreError::LeaseLost);
        }
        (self.length, self.cursor.1, self.reading_ahead) = (length, false, then_waits);
        if summary.is_some() {
            self.lanes.clear();
        }
        self.pulse.grew_to(length);
        if finished {
            self.store.0.untidy.notify_one();
        }
        Ok(())
    }

    fn receive(&mut self, patience: Duration) -> Result<Vec<Inbound>> {
        let read = if self.reading_ahead { Vec::new() } else { self.read_inbox(patience).get_packed_command() };
        let streams: Vec<HashMap<String, Entries>> = self.send_and_reply(&read)?;
        let mut arrived = Vec::new();
        for (id, fields) in streams.into_iter().flat_map(HashMap::into_values).flatten() {
            self.cursor = (id, true);
            for (field, body) in fields {
                arrived.extend(self.take_in(&field, body)?);
            }
        }
        arrived.extend(self.look_at_unclaimed()?);
        Ok(arrived)
    }

    fn delete(mut self: Box<Self>) -> Result<()> {
        if !self.call::<bool>(&self.fenced("delete"))? {
            return Err(StoreError::LeaseLost);
        }
        self.store.0.untidy.notify_one();
        Ok(())
    }
}

impl Drop for RedisRun {
    fn drop(&mut self) {
        // Held throughout, so that a new owner's entry is not the one removed.
        let mut owned = locked(&self.store.0.owned);
        self.hold.release();
        owned.remove(&self.id);
    }
}

pub(super) fn due_argument(wake: Option<Wake>) -> String {
    match wake {
        Some(Wake::At(at_ms)) => at_ms.to_string(),
        Some(Wake::Never) => "-".into(),
        None => String::new(),
    }
}
