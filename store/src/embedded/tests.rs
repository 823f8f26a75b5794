use std::fs;

use rusqlite::Connection;
use tempfile::{TempDir, tempdir};

use super::{
    schema::{MIGRATIONS, VERSION},
    *,
};
use crate::{
    Jobs,
    suite::{create, notice, records, store_suite},
};

fn open_twice() -> (TempDir, EmbeddedStore, EmbeddedStore) {
    let folder = tempdir().unwrap();
    let [one, other] = [(); 2].map(|()| EmbeddedStore::open(folder.path()).unwrap());
    (folder, one, other)
}

store_suite!({
    let (folder, one, other) = open_twice();
    (folder, one.clone(), other, one)
});

#[tokio::test]
async fn a_database_of_the_first_format_opens_whole() {
    let folder = tempdir().unwrap();
    let db = Connection::open(folder.path().join("convoke.db")).unwrap();
    db.execute_batch(MIGRATIONS[0]).unwrap();
    db.execute_batch("PRAGMA user_version = 1; INSERT INTO runs (id, cwd) VALUES ('old', '/project')").unwrap();
    journal::append(&db, 1, 0, vec![notice("first")]).unwrap();
    drop(db);

    let store = EmbeddedStore::open(folder.path()).unwrap();
    store.own("old").await.unwrap().unwrap().append(records(vec![notice("second")])).unwrap();
    assert_eq!(store.read("old", 0, Detail::Full).await.unwrap(), [notice("first"), notice("second")]);
    assert_eq!(store.due().await.unwrap(), [""; 0]);
}

#[test]
fn first_opens_may_race() {
    for _ in 0..10 {
        let folder = tempdir().unwrap();
        std::thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| drop(EmbeddedStore::open(folder.path()).unwrap()));
            }
        });
    }
}

#[test]
fn a_newer_or_damaged_database_is_refused_untouched() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("convoke.db");
    let refusal = || {
        let before = fs::read(&path).unwrap();
        let error = EmbeddedStore::open(folder.path()).err().unwrap();
        assert_eq!(fs::read(&path).unwrap(), before);
        error
    };
    Connection::open(&path).unwrap().pragma_update(None, "user_version", VERSION + 1).unwrap();
    assert!(matches!(refusal(), StoreError::TooNew { found, .. } if found == VERSION + 1));
    fs::write(&path, "not a database, though long enough to hold the header of one".repeat(4)).unwrap();
    assert!(matches!(refusal(), StoreError::Corrupt { .. }));
}

#[tokio::test]
async fn a_missing_or_garbled_journal_row_is_damage() {
    for damage in [
        "DELETE FROM journal WHERE key & 255 = 2",
        "UPDATE journal SET outlines = CAST(replace(outlines, 'second', 'secund') AS BLOB)",
        "UPDATE journal SET payloads = x'ffffffff00'",
    ] {
        let (_folder, store, _) = open_twice();
        let mut run = create(&store, "a").await;
        for text in ["second", "third"] {
            run.append(records(vec![notice(text)])).unwrap();
        }
        store.0.database.write(|db| db.execute(damage, [])).unwrap();
        assert!(matches!(store.read("a", 0, Detail::Full).await, Err(StoreError::Corrupt { .. })), "{damage}");
    }
}

#[tokio::test]
async fn a_full_disk_refuses_the_commit_and_keeps_the_rest() {
    let (_folder, store, _) = open_twice();
    let mut run = create(&store, "a").await;
    let allow_pages =
        |pages: u32| store.0.database.write(|db| db.pragma_update(None, "max_page_count", pages)).unwrap();
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(100_000).collect();
    allow_pages(1);
    assert!(matches!(run.append(records(vec![notice("small"), notice(noise)])), Err(StoreError::Full(_))));
    allow_pages(1000);
    run.append(records(vec![notice("later")])).unwrap();
    assert_eq!(store.read("a", 0, Detail::Full).await.unwrap(), [notice("first"), notice("later")]);
}
