//! Provider limits, through the store.

use std::time::{Duration, Instant};

use convoke_fake_model::{Api, Gate, Reply, Tokens};

use super::rig::*;

fn start_many(rig: &mut Rig, count: u32, tag: &str) {
    (0..count).for_each(|_| _ = rig.start(&format!("<<{tag}>>")));
}

fn await_many(rig: &mut Rig, count: u32) {
    (1..=count).for_each(|call| assert!(rig.end(call).text().starts_with("re:")));
}

#[test]
fn a_ceiling_spans_processes_and_starves_neither() {
    let mut wide = Rig::with(Api::OpenAiChat, "max_concurrent = 3");
    let (mut small, gates) = (wide.neighbour(), [Gate::new(), Gate::new()]);
    let [first, rest] = gates.clone();
    wide.model.script(move |request| match request.tag.as_str() {
        "wide" => Reply::default().after(if request.number <= 3 { &first } else { &rest }),
        _ => Reply::default(),
    });
    start_many(&mut wide, 30, "wide");
    wide.model.wait_for(3);
    let call = small.start("<<small>>");
    small.progress(call, |progress| progress.waiting_for.contains("permit"));
    // If the wide run took all three permits again, it would hold them for good.
    gates[0].open();
    await_many(&mut small, 1);
    gates[1].open();
    await_many(&mut wide, 30);
    assert_eq!(wide.model.peak(), 3);
}

#[test]
fn a_cancelled_job_gives_its_permit_back_before_it_ends() {
    let mut first = Rig::with(Api::OpenAiChat, "max_concurrent = 1");
    let mut second = first.neighbour();
    first.model.script(|request| if request.number == 1 { Reply::silent() } else { Reply::default() });
    let call = first.start("p");
    first.model.wait_for(1);
    first.signal(call, CANCEL);
    first.end(call);
    drop(first);
    let call = second.start("p");
    assert_eq!(second.progress(call, |_| true).waiting_for, "");
}

#[test]
fn retry_after_holds_everyone_and_is_no_part_of_the_time_limit() {
    let mut first = Rig::new();
    let mut second = first.neighbour();
    first.model.script(|request| match request.number {
        1 => Reply::refuse(429, "rate_limit_exceeded").header("retry-after", 1.5),
        _ => Reply::default(),
    });
    let job = first.job("<<a>>", |spec| spec.timeout_ms = Some(1000));
    first.dispatch(&job);
    first.progress(job.call, |progress| progress.waiting_for.contains("rate limit"));
    assert_eq!((second.ask("<<b>>", plain).text(), first.end(job.call).text()), ("re:b", "re:a"));
    let requests = first.model.requests();
    assert!(requests[1..].iter().all(|request| request.at - requests[0].at >= Duration::from_millis(1500)));
}

#[test]
fn refusals_lower_the_requests_in_flight() {
    let mut rig = Rig::new();
    rig.model.script(|request| {
        if request.active > 2 {
            return Reply::refuse(429, "rate_limit_exceeded").header("retry-after-ms", 30);
        }
        // The model's own latency.
        std::thread::sleep(Duration::from_millis(20));
        Reply::default()
    });
    start_many(&mut rig, 24, "a");
    await_many(&mut rig, 24);
    assert!(rig.model.requests().len() <= 72, "{}", rig.model.requests().len());
}

#[test]
fn rates_space_requests_out() {
    for limit in ["requests_per_minute = 600", "tokens_per_minute = 6000000\nmax_concurrent = 1"] {
        let (mut rig, began) = (Rig::with(Api::OpenAiChat, limit), Instant::now());
        rig.model.script(|_| Reply::default().tokens(Some(Tokens { input: 9000, output: 1000, cache_read: 0 })));
        start_many(&mut rig, 5, "a");
        await_many(&mut rig, 5);
        assert!(rig.model.wait_for(5).at - began >= Duration::from_millis(400), "{limit}");
    }
}
