//! Real jobs, through the embedded store and the worker, against the fake model.

mod compaction;
mod durability;
mod faults;
mod images;
mod jobs;
mod limits;
mod rig;
mod signals;
mod structured;
mod wire;
mod workspace;
