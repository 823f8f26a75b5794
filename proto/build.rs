use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

/// Large or rare fields, boxed to keep small the messages that a run holds by the hundred thousand.
const BOXED: &[&str] = &[
    "Agent.failure",
    "Agent.produced_by",
    "Agent.progress",
    "CallIssued.inheritance",
    "Failure.location",
    "Job.workspace",
    "Progress.merged",
    "Progress.worktree",
    "Record.kind.started",
    "Record.kind.issued",
    "Record.kind.settled",
    "RunEvent.trace",
    "TranscriptEntry.edits",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=convoke");
    let mut files = fs::read_dir("convoke/v1")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let descriptors = protox::compile(files, ["."])?;

    let (out, encoded) = (PathBuf::from(env::var("OUT_DIR")?), descriptors.encode_to_vec());
    fs::write(out.join("descriptors.bin"), &encoded)?;

    pbjson_build::Builder::new().register_descriptors(&encoded)?.out_dir(out).btree_map(["."]).build(&[".convoke"])?;
    let builder = tonic_prost_build::configure().build_transport(false).btree_map(".");
    BOXED
        .iter()
        .fold(builder, |builder, field| builder.boxed(format!(".convoke.v1.{field}")))
        .compile_fds(descriptors)?;
    Ok(())
}
