//! Images that `read` shows to the model.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use convoke_fake_model::{Api, Reply, json};
use convoke_proto::{ErrorCode, job_end, transcript_entry::Kind};

use super::rig::*;

/// A PNG's header, padded to `bytes`.
fn png(width: u32, height: u32, bytes: usize) -> Vec<u8> {
    let mut data = [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &width.to_be_bytes(), &height.to_be_bytes()].concat();
    data.resize(bytes, 0);
    data
}

fn rig_with(api: Api, more: &str, image: &[u8]) -> Rig {
    let rig = Rig::with(api, more);
    fs::write(rig.cwd.join("shot"), image).unwrap();
    rig
}

fn look() -> Reply {
    Reply::call("read", json!({ "path": "shot" }))
}

fn images_in(raw: &str) -> usize {
    raw.matches("iVBORw0KGgo").count()
}

#[test]
fn an_image_reaches_every_api_and_is_sent_again_after_a_restart() {
    let image = png(640, 480, 40);
    let data = BASE64_STANDARD.encode(&image);
    let url = format!("data:image/png;base64,{data}");
    for api in Api::ALL {
        let mut rig = rig_with(api, "", &image);
        let calls = look().and_call("read", json!({ "path": "a.txt" }));
        rig.model.script(move |it| {
            if it.number == 2 { Reply::refuse(402, "pay") } else { it.steps(std::slice::from_ref(&calls)) }
        });
        let job = rig.job("p", plain);
        assert!(matches!(rig.run(&job).end, job_end::Kind::QuotaExhausted(_)));
        fs::remove_file(rig.cwd.join("shot")).unwrap();
        assert!(rig.resume(&job).text().contains("needle-42"));

        let (first, sent) = (rig.model.wait_for(1), rig.model.wait_for(3));
        assert!(first.raw.len() < 8000 && sent.raw == rig.model.wait_for(2).raw, "{api:?}");
        assert_eq!((sent.results[0].as_str(), images_in(&sent.raw)), ("[shot: image/png, 640x480]", 1), "{api:?}");
        let list = ["messages", "input", "contents"].iter().find_map(|key| sent.body[key].as_array()).unwrap();
        let last = list.last().unwrap();
        let (found, wanted) = match api {
            Api::OpenAiChat => (&last["content"][1], json!({ "type": "image_url", "image_url": { "url": url } })),
            Api::OpenAiResponses => {
                (&list[list.len() - 2]["output"][1], json!({ "type": "input_image", "image_url": url }))
            }
            Api::Anthropic => (
                &last["content"][0]["content"][1],
                json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": data } }),
            ),
            Api::Gemini => (&last["parts"][1], json!({ "inline_data": { "mime_type": "image/png", "data": data } })),
            Api::Ollama => (&last["images"], json!([data])),
        };
        assert_eq!(*found, wanted, "{}", sent.raw);
        assert!(api == Api::OpenAiResponses || last["role"] == "user");
    }
}

#[test]
fn a_refused_image_is_left_out_for_good() {
    let refusals = [
        (400, "bad content"),
        (404, "no such model route"),
        (413, "too big"),
        (500, "no image input"),
        (403, "no vision"),
    ];
    for (api, (status, words)) in Api::ALL.into_iter().zip(refusals) {
        let mut rig = rig_with(api, "", &png(640, 480, 40));
        rig.model.script(move |request| match request.number {
            _ if images_in(&request.raw) > 0 => Reply::refuse(status, words),
            3 => Reply::refuse(402, "pay"),
            _ => request.steps(&[look()]),
        });
        let job = rig.job("p", plain);
        assert!(matches!(rig.run(&job).end, job_end::Kind::QuotaExhausted(_)), "{api:?}");
        let ended = rig.resume(&job);
        assert!(ended.text().contains("cannot see this image") && ended.text().contains(words), "{ended:?}");
        assert_eq!((rig.model.requests().len(), &rig.model.wait_for(3).raw), (4, &rig.model.wait_for(4).raw));
    }
}

#[test]
fn a_refusal_that_outlasts_the_images_fails_the_call() {
    let mut rig = rig_with(Api::OpenAiChat, "", &png(640, 480, 40));
    rig.model.script(|request| request.steps(&[look(), Reply::refuse(400, "no")]));
    rig.ask("p", plain).failure(ErrorCode::AgentExecutionError, "HTTP 400: no");
    assert_eq!(rig.model.requests().len(), 3);
}

#[test]
fn the_oldest_images_make_room() {
    for (bytes, reads, kept) in [(40, 20, 20), (40, 21, 10), (3_000_000, 5, 2)] {
        let mut rig = rig_with(Api::OpenAiChat, "", &png(64, 64, bytes));
        rig.model.script(move |request| request.steps(&vec![look(); reads]));
        assert_eq!(rig.ask("p", plain).text(), "[shot: image/png, 64x64]");
        let last = rig.model.wait_for(reads + 1);
        assert_eq!(images_in(&last.raw), kept);
        assert!(last.results[..reads - kept].iter().all(|it| it.contains("make room")));
    }
}

#[test]
fn an_image_fills_the_context_by_its_pixels() {
    for (image, compacts) in [(png(64, 64, 500_000), false), (png(2000, 2000, 40), true)] {
        let mut rig = rig_with(Api::OpenAiChat, "[models.'local/m1']\ncontext_window = 10000", &image);
        rig.model.script(|it| if it.number <= 2 { look().tokens(None) } else { Reply::text("done") });
        let job = rig.job("p", plain);
        assert_eq!(rig.run(&job).text(), "done");
        let compacted = rig.transcript(job.call).iter().any(|it| matches!(it.kind, Some(Kind::Compaction(_))));
        assert_eq!((compacted, images_in(&rig.model.wait_for(3).raw)), if compacts { (true, 0) } else { (false, 2) });
    }
}

#[test]
fn each_format_is_measured_and_held_to_the_limits() {
    let webp = |chunk: &[u8]| [b"RIFF\0\0\0\0WEBP", chunk].concat();
    let mut rig = Rig::new();
    rig.model.script(|request| request.steps(&[look()]));
    for (image, said) in [
        (b"GIF89a\x2c\x01\x02\0".to_vec(), "image/gif, 300x2"),
        (b"\xff\xd8\xff\xe1\0\x04\xff\xc0\xff\xff\xc2\0\x11\x08\0\x02\x01\x2c".to_vec(), "image/jpeg, 300x2"),
        (webp(b"VP8 \0\0\0\0\0\0\0\x9d\x01\x2a\x2c\x01\x02\0"), "image/webp, 300x2"),
        (webp(b"VP8L\0\0\0\0\x2f\x2b\x41\0\0"), "image/webp, 300x2"),
        (webp(b"VP8X\0\0\0\0\0\0\0\0\x2b\x01\0\x01\0\0"), "image/webp, 300x2"),
        (png(1, 1, 20), "damaged"),
        (png(1, 1, 3_000_001), "Scale it down"),
        (png(8001, 1, 40), "Scale it down"),
        (png(6000, 6000, 40), "Scale it down"),
    ] {
        fs::write(rig.cwd.join("shot"), image).unwrap();
        let ended = rig.ask("p", plain);
        assert!(ended.text().contains(said), "{said}: {ended:?}");
    }
}
