//! Two coordinators, three workers and Redis, and what can be done to them.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use convoke_test_redis::{Redis, free_port};
use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};

use super::wire::Wire;
use crate::{harness::*, server::ADMIN_TOKEN};

pub(super) const NAMES: [&str; 6] = ["coordinator-1", "coordinator-2", "worker-1", "worker-2", "worker-3", "redis"];
const REDIS: usize = 5;
const FAULTS: [Fault; 5] = [Fault::Kill, Fault::Terminate, Fault::Freeze, Fault::Cut, Fault::LoseReplies];
const PAST_THE_LEASE: Duration = Duration::from_secs(17);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    Kill,
    Terminate,
    Freeze,
    FreezePastLease,
    Cut,
    LoseReplies,
}

pub(super) struct Victims {
    redis: Redis,
    processes: Vec<Victim>,
    balancer: Wire,
    /// Each round of 30 deals every fault to every victim.
    deck: Vec<(usize, Fault)>,
    /// What each one suffers from, and until when.
    ailing: [Option<(Fault, Instant)>; NAMES.len()],
}

struct Victim {
    command: Command,
    process: Process,
    to_redis: Wire,
}

impl Victims {
    pub(super) fn start(project: &Project) -> Self {
        let (redis, ports) = (Redis::start(&[]), [free_port(), free_port()]);
        let balancer = Wire::to(ports.to_vec());
        project.set_env("CONVOKE_TOKEN", ADMIN_TOKEN);
        project.set_env("CONVOKE_SERVER", &format!("http://127.0.0.1:{}", balancer.port));
        let start = |(index, name): (usize, &&str)| {
            let to_redis = Wire::to(vec![redis.port]);
            let url = Redis::url_at(to_redis.port);
            let mut command = match ports.get(index) {
                Some(port) => project.command(&["serve", "--redis", &url, "--listen", &port.to_string()]),
                None => project.worker_command(name, &url),
            };
            command.env("CONVOKE_SLOTS", "4");
            Victim { process: Process::spawn(&mut command), command, to_redis }
        };
        let processes = NAMES[..REDIS].iter().enumerate().map(start).collect();
        Self { redis, processes, balancer, deck: Vec::new(), ailing: Default::default() }
    }

    /// Gives what it did to whom, unless all that it has yet to strike are still ailing.
    pub(super) fn strike(&mut self, rng: &mut Rng) -> Option<(Fault, &'static str)> {
        if self.deck.is_empty() {
            self.deck = (0..NAMES.len()).flat_map(|victim| FAULTS.map(|fault| (victim, fault))).collect();
            rng.shuffle(&mut self.deck);
        }
        let next = self.deck.iter().position(|&(victim, _)| self.ailing[victim].is_none())?;
        let ((victim, fault), brief) = (self.deck.remove(next), Duration::from_millis(rng.u64(..800)));
        let fault = if fault == Fault::Freeze && rng.u8(..12) == 0 { Fault::FreezePastLease } else { fault };
        match fault {
            Fault::Kill => self.signal(victim, Signal::KILL),
            Fault::Terminate => self.signal(victim, Signal::TERM),
            Fault::Freeze | Fault::FreezePastLease => self.signal(victim, Signal::STOP),
            Fault::Cut => self.wires(victim).for_each(Wire::cut),
            Fault::LoseReplies => self.wires(victim).for_each(Wire::deafen),
        }
        let lasts = if fault == Fault::FreezePastLease { PAST_THE_LEASE } else { brief };
        self.ailing[victim] = Some((fault, Instant::now() + lasts));
        Some((fault, NAMES[victim]))
    }

    /// Ends the faults whose time is up, and restarts what has exited, as a service manager would. Says whether all
    /// are well.
    pub(super) fn tend(&mut self) -> bool {
        for (victim, name) in NAMES.iter().enumerate() {
            match self.ailing[victim].take_if(|(_, until)| Instant::now() >= *until) {
                Some((Fault::Freeze | Fault::FreezePastLease, _)) => self.signal(victim, Signal::CONT),
                Some((Fault::LoseReplies, _)) => self.wires(victim).for_each(Wire::cut),
                Some((Fault::Kill | Fault::Terminate, _)) if victim == REDIS => self.redis.restart(),
                _ => {}
            }
            if let Some(Victim { command, process, .. }) = self.processes.get_mut(victim)
                && self.ailing[victim].is_none()
                && process.has_exited()
            {
                let (code, output) = std::mem::replace(process, Process::spawn(command)).wait();
                // 5 is a start while Redis or the server was away, and 130 a second signal.
                let is_explained = matches!(code, None | Some(0 | 5 | 130)) && !output.err.contains("panicked");
                assert!(is_explained, "{name} exited with {code:?}:\n{}", output.err);
            }
        }
        self.ailing.iter().all(Option::is_none)
    }

    pub(super) fn redis(&self) -> &Redis {
        &self.redis
    }

    fn signal(&self, victim: usize, signal: Signal) {
        match self.processes.get(victim) {
            Some(victim) => victim.process.signal(signal),
            None => kill_process(Pid::from_raw(self.redis.pid() as i32).unwrap(), signal).unwrap(),
        }
    }

    /// Redis has everyone's, and a coordinator also has those of the clients and workers.
    fn wires(&self, victim: usize) -> impl Iterator<Item = &Wire> {
        let to_redis = self.processes.iter().enumerate().filter(move |(index, _)| [*index, REDIS].contains(&victim));
        to_redis.map(|(_, victim)| &victim.to_redis).chain((victim < 2).then_some(&self.balancer))
    }
}
