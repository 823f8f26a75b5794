//! Saved workflows in every place and format, and the args that they get.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use sha2::{Digest, Sha256};

use crate::{cluster::Team, harness::*};

fn returning(value: &str) -> String {
    format!("{META}return {value}")
}

fn omp_json(value: &str) -> String {
    json!({ "name": "saved", "description": "d", "script": returning(value) }).to_string()
}

fn result(project: &Project, arguments: &[&str]) -> Value {
    project.json(&[&["run"], arguments].concat(), 0)["result"].take()
}

/// Puts a script that returns its args in the place of a built-in, with that built-in's parameters.
fn echo(project: &Project, name: &str) {
    let parameters = project.json(&["workflows", "show", name], 0)["parameters"].take();
    let script =
        format!("export const meta = {{ name: 'echo', description: 'd', parameters: {parameters} }}; return args");
    project.write(project.state.join(format!("workflows/{name}.js")), script);
}

#[test]
fn each_place_hides_the_next_until_its_file_is_deleted() {
    let project = Project::new();
    let hash = Sha256::digest(project.repo.to_str().unwrap());
    let key: String = hash[..6].iter().map(|byte| format!("{byte:02x}")).collect();
    let places = [
        ".convoke/workflows/code-review.js",
        ".claude/workflows/code-review.js",
        ".omd/workflows/code-review.js",
        ".omp/workflows/saved/code-review.json",
        &format!("../home/.omp/workflows/projects/repo-{key}/saved/code-review.json"),
        "../home/convoke/workflows/code-review.js",
        "../home/.claude/workflows/code-review.js",
        "../home/.omp/workflows/saved/code-review.json",
    ];
    for (index, place) in places.iter().enumerate() {
        let write = if place.ends_with(".json") { omp_json } else { returning };
        project.write(place, write(&index.to_string()));
    }
    assert!(result(&project, &["builtin:code-review", "--dry-run", "diff=+x"])["report"].is_string());
    for index in 0..places.len() {
        assert_eq!(result(&project, &["code-review"]), index);
        project.convoke(&["workflows", "rm", "code-review"], 0);
    }
    assert_has(&project.convoke(&["workflows", "rm", "code-review"], 2).err, "built in");
    assert_has(&project.convoke(&["run", "code-reveiw"], 2).err, "Did you mean \"code-review\"?");
}

#[test]
fn omps_parameters_apply_and_survive_a_save_and_a_resume() {
    let project = Project::new();
    let parameters = json!({ "depth": { "default": 3 }, "path": { "required": true, "description": "Where to look" } });
    let saved = json!({ "name": "dig", "script": returning("args"), "parameters": parameters });
    project.write(".omp/workflows/saved/dig.json", format!("\u{feff}{saved:#}").replace('\n', "\r\n"));
    assert_has(&project.convoke(&["run", "dig"], 2).err, "`path` (Where to look)");
    let expected = json!({ "path": "src", "_": "deep down", "_raw": "deep path=src down", "depth": 3 });
    assert_eq!(result(&project, &["dig", "deep", "path=src", "down"]), expected);

    project.convoke(&["save", "again"], 0);
    let run = project.json(&["run", "again", "deep", "path=src", "down"], 0);
    assert_eq!(run["result"], expected);
    let resumed = project.json(&["resume", id(&run), "--args", r#"{"path": "lib"}"#], 0);
    assert_eq!(resumed["result"], json!({ "path": "lib", "depth": 3 }));
}

#[test]
fn a_broken_file_is_named_with_its_line_and_hides_no_other() {
    let project = Project::new();
    project.write(".convoke/workflows/bad.js", format!("{META}\nconst = 1"));
    project.write(".omp/workflows/saved/worse.json", "{\n  \"script\": ,\n}");
    project.write(".claude/workflows/good.js", returning("'fine'"));
    let listed = project.convoke(&["workflows"], 0);
    assert_has(&listed.out, "good");
    for (name, place) in [("bad", "bad.js:3"), ("worse", "worse.json:2")] {
        assert_has(&listed.err, place);
        assert_has(&project.convoke(&["run", name], 2).err, place);
        assert_has(&project.convoke(&["doctor"], 0).out, place);
    }
    assert_eq!([result(&project, &["good"]), result(&project, &["case"])], ["fine", "fine"]);
}

#[test]
fn files_saved_as_utf_16_read_the_same() {
    let project = Project::new();
    let write = |path: &str, text: &str| {
        project.write(path, format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
    };
    write("../home/convoke/config.toml", &project.read("../home/convoke/config.toml"));
    write("../home/.omp/workflows/settings.json", r#"{"defaultTokenBudget": 7}"#);
    write(".convoke/workflows/script.js", &returning("['é', budget.total]"));
    write(".omp/workflows/saved/json.json", &omp_json("['é', budget.total]"));
    assert_eq!(json!([result(&project, &["script"]), result(&project, &["json"])]), json!([["é", 7], ["é", 7]]));

    // Its first MiB is a whole script, and less than that as text.
    let long = write("long.js", &returning(&format!("1{}+ 1", " ".repeat(1 << 19))));
    assert_has(&project.convoke(&["run", &long], 2).err, "over 1 MiB");
}

#[test]
fn a_long_list_keeps_its_order_of_precedence() {
    let project = Project::new();
    for (index, folder) in (0..40).flat_map(|index| [(index, ".convoke"), (index, ".claude")]) {
        project.write(format!("{folder}/workflows/w{index}.js"), returning("1"));
    }
    let listed = project.json(&["workflows"], 0);
    let own: Vec<_> = listed.as_array().unwrap().iter().filter(|it| it["scope"] == "project").collect();
    assert_eq!(own.len(), 80);
    assert!(own.iter().all(|it| it["shadowed"] == it["path"].as_str().unwrap().contains(".claude/workflows")));
}

#[test]
fn saving_loses_nothing_and_stays_in_its_folder() {
    let project = Project::new();
    assert_has(&project.convoke(&["save", "mine"], 2).err, "nothing has run");
    let first = project.run("return 1", &[], 0);
    project.run("return 2", &[], 0);
    project.convoke(&["save", "mine", id(&first)], 0);
    assert_has(&project.convoke(&["save", "mine"], 0).err, "mine.js.bak");
    assert_eq!(
        (result(&project, &["mine"]), project.read(".convoke/workflows/mine.js.bak")),
        (json!(2), returning("1"))
    );
    assert_eq!(project.json(&["save", "mine", "--scope", "user"], 0)["shadowed"], true);
    assert_has(&project.convoke(&["workflows", "rm", "case"], 2).err, "name it \"mine\"");
    assert_eq!(result(&project, &["mine"]), 2);
    for name in ["../up", "a\\b", ".hidden", " spaced", "builtin:x", &"é".repeat(128)] {
        assert_has(&project.convoke(&["save", name], 2).err, "name must");
    }

    project.convoke(&["run", "multi-perspective", "tabs", "--dry-run"], 0);
    project.convoke(&["save", "views"], 0);
    assert_eq!(project.json(&["workflows", "show", "multi-perspective"], 0)["scope"], "builtin");
}

#[test]
fn plain_words_give_each_built_in_its_main_argument() {
    let project = Project::new();
    for (name, words, key, value) in [
        ("deep-research", &["why", "is", "x=1", "angles=2"][..], "question", json!("why is x=1")),
        ("adversarial-review", &["check", "the", "login"], "task", json!("check the login")),
        ("multi-perspective", &["tabs", "or", "spaces"], "topic", json!("tabs or spaces")),
        ("codebase-audit", &["src", "leaks", "dead code"], "checks", json!(["leaks", "dead code"])),
    ] {
        assert_has(&project.convoke(&["run", name], 2).err, "as plain words");
        project.convoke(&[&["run", name, "--dry-run"], words].concat(), 0);
        echo(&project, name);
        assert_eq!(result(&project, &[&[name], words].concat())[key], value);
    }
}

#[test]
fn code_review_finds_the_diff_that_is_meant() {
    let project = Project::new();
    echo(&project, "code-review");
    assert_has(&project.convoke(&["run", "code-review"], 2).err, "`git diff HEAD` is empty");
    project.write("sub/b.txt", "committed\n");
    project.commit();
    project.write("a.txt", "changed\n");
    project.write("sub/b.txt", "edited\n");
    project.write("new.txt", "untracked\n");
    let gh = project.write("../bin/gh", "#!/bin/sh\necho \"+gh $*\"\n");
    fs::set_permissions(&gh, fs::Permissions::from_mode(0o755)).unwrap();
    project.set_env("PATH", &format!("{}:{}", project.root.join("bin").display(), std::env::var("PATH").unwrap()));
    // None of these may run, or change the form of the diff.
    project.write(".git/info/attributes", "* filter=mine diff=mine\n");
    for key in ["diff.external", "diff.mine.textconv", "filter.mine.clean", "core.fsmonitor"] {
        project.git(&["config", key, "touch ran; cat"]);
    }
    project.git(&["config", "color.ui", "always"]);

    for (words, source, added) in [
        (&[][..], "git diff HEAD", &["+changed", "+edited"][..]),
        (&["sub"], "git diff HEAD -- sub", &["+edited"]),
        (&["HEAD~1..HEAD"], "git diff HEAD~1..HEAD", &["+committed"]),
        (&["HEAD~1..HEAD", "sub"], "git diff HEAD~1..HEAD -- sub", &["+committed"]),
        (&["HEAD"], "git show HEAD", &["+committed"]),
        (&["12"], "gh pr diff 12", &["+gh pr diff 12 --color=never"]),
    ] {
        let args = result(&project, &[&["code-review"], words].concat());
        let lines =
            args["diff"].as_str().unwrap().lines().filter(|line| line.starts_with('+') && !line.starts_with("+++"));
        assert_eq!((args["diffSource"].as_str().unwrap(), &lines.collect::<Vec<_>>()[..]), (source, added));
    }
    assert_eq!(result(&project, &["code-review"])["untracked"], json!(["new.txt"]));
    assert_eq!(result(&project, &["code-review", "--args", "-a\n+b\n"])["diff"], "-a\n+b\n");
    assert_has(&project.convoke(&["run", "code-review", "nowhere"], 2).err, "is not a path");
    assert_has(&project.convoke(&["run", "code-review", "HEAD~1..HEAD", "sub", "sbu"], 2).err, "\"sbu\" is not a path");
    assert_has(&project.convoke(&["run", "code-review", "diffSource=HEAD~1..HEAD"], 2).err, "as `target`");
    project.convoke(&["run", "code-review", "target=--output=ran..x"], 2);
    assert!(!project.repo.join("ran").exists() && !project.repo.join("ran..x").exists());
}

#[test]
fn every_example_and_built_in_dry_runs_with_no_model() {
    let project = Project::new();
    project.write(project.state.join("config.toml"), "");
    project.write("a.txt", "changed\n");
    let skills = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("skills")).unwrap();
    let examples: Vec<_> =
        skills.flat_map(|skill| fs::read_dir(skill.unwrap().path().join("examples"))).flatten().collect();
    assert!(examples.len() >= 10);
    for example in examples {
        project.convoke(&["run", example.unwrap().path().to_str().unwrap(), "--dry-run"], 0);
    }
    let built_ins = project.json(&["workflows"], 0);
    assert_eq!(built_ins.as_array().unwrap().len(), 5);
    for built_in in built_ins.as_array().unwrap() {
        let result = result(&project, &[built_in["name"].as_str().unwrap(), "a.txt", "--dry-run"]);
        assert!(result["notCovered"].is_array(), "{result}");
    }
}

#[test]
fn a_team_has_a_catalog_of_its_own_behind_each_members() {
    let team = Team::new();
    team.set_env("CONVOKE_HOME", team.root.join("client").to_str().unwrap());
    let run = |name: &str| result(&team, &[name, "--dry-run"]);
    team.run("return 'everyone'", &["--dry-run"], 0);
    team.convoke(&["save", "shared", "--scope", "team"], 0);
    assert!(team.state.join("workflows/shared.js").exists());
    assert_eq!(run("shared"), "everyone");

    team.write("../secret", "private-text");
    team.run("return 'mine'", &["--dry-run"], 0);
    team.convoke(&["save", "shared"], 0);
    symlink(team.root.join("secret"), team.repo.join(".convoke/workflows/link.js")).unwrap();
    assert_eq!(run("shared"), "mine");
    team.convoke(&["export", id(&team.latest()), "../exported"], 0);
    let journal = team.read("../exported/journal.jsonl");
    assert!(journal.contains(r#"link.js"}"#), "the link's target was uploaded: {journal}");

    let listed = team.json(&["workflows"], 0);
    let shared = listed.as_array().unwrap().iter().filter(|it| it["name"] == "shared");
    let scopes: Value = shared.map(|it| json!([it["scope"], it["shadowed"]])).collect();
    assert_eq!(scopes, json!([["project", false], ["team", true]]));
    team.convoke(&["workflows", "rm", "shared", "--scope", "team"], 0);
    assert!(
        team.repo.join(".convoke/workflows/shared.js").exists() && !team.state.join("workflows/shared.js").exists()
    );
}

#[test]
fn a_team_lists_only_the_providers_that_it_can_call() {
    let team = Team::new();
    assert_eq!(team.json(&["models"], 0)["providers"], json!(["local", "ollama"]));
}
