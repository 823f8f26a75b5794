use prost::Message;

use super::*;
use crate::run::Timeline;

const BODY: &str = "phase('p', { budget: 900 }); log('l'); await checkpoint('?', { default: true });
    return [await parallel([() => agent('a', { retries: 1 }), () => agent('b')]), await agent('c')]";

/// Checksums keep damage out, but a later release may write records that this one does not expect.
#[test]
fn no_journal_brings_down_a_reader_a_resume_or_a_replay() {
    on_big_stack(|| {
        let mut journal = Sim::start(BODY, Limits::default()).finish(&["a"]).journal;
        journal.pop();
        let first = journal.remove(0);
        let stored = ExportRunResponse { records: journal, ..Default::default() }.encode_to_vec();
        convoke_test_fuzz::bytes(3_000, &[&stored], &["\x01", "\x02", "\x03", "\x04"], |bytes| {
            let Ok(ExportRunResponse { mut records, .. }) = ExportRunResponse::decode(bytes) else { return };
            records.insert(0, first.clone());
            let (mut state, mut timeline) = (RunState::default(), Timeline::default());
            for record in &records {
                let change = state.apply(record);
                timeline.apply(record, &change, &state);
            }
            let counts = state.view().counts.unwrap();
            assert_eq!(counts.total, counts.done + counts.running + counts.queued + counts.error + counts.skipped);

            let precedent = Precedent::new(records.clone(), &PrecedentRules::default(), |_| true);
            let resumed = vec![first_record("second", BODY, with_limits(Limits::default()))];
            assert!(Sim::open(resumed, Some(precedent), BTreeMap::new()).finish(&[]).rest.is_some());
            let continued = Sim::open(records, None, BTreeMap::new()).finish(&[]);
            assert!(continued.rest.is_some() || !continued.run().questions.is_empty(), "it waits for nothing");
        });
    });
}
