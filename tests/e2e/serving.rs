//! Commands through a server.

use crate::harness::*;

#[test]
fn a_run_goes_through_a_server() {
    let project = Project::new();
    let server = project.serve(&[]);
    assert_eq!(server.request("GET /healthz", &[], ""), (200, "ok\n".into()));
    project.set_env("CONVOKE_TOKEN", &project.token("ada", "runner"));
    let run = project.run(&format!("return {}", fan_out(2)), &[], 0);
    assert_eq!((&run["result"], &run["startedBy"]), (&json!(["re:n0", "re:n1"]), &json!("ada")));
    server.process.signal(rustix::process::Signal::TERM);
    server.process.finish(0);
    assert_has(&project.convoke(&["ls"], 5).err, "cannot reach the server");
}
