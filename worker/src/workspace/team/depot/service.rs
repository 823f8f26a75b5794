//! A depot as a gRPC service.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use convoke_proto::{
    Caller, CompareObjectsRequest, CompareObjectsResponse, FetchObjectsRequest, FetchObjectsResponse,
    FindFinishedRunsRequest, FindFinishedRunsResponse, PushObjectsRequest, PushObjectsResponse, ReadFilesRequest,
    ReadFilesResponse, Role,
    workspace_service_server::{WorkspaceService, WorkspaceServiceServer},
};
use futures::{StreamExt, TryStreamExt, future::ready, stream, stream::BoxStream};
use git2::{OdbLookupFlags, Oid, Repository};
use tonic::{Request, Response, Status, Streaming};

use super::{Depot, read_file};
use crate::{
    sync::blocking,
    workspace::{
        Result, WorkspaceError,
        error::IoContext,
        files::path_from,
        git::{optional, trees},
        team::{Link, id, ids, link, texts},
    },
};

const MAX_PATHS: usize = 100;
const MAX_FILE_BYTES: usize = 64 << 10;
const MAX_FILES: usize = 500;

type Answer<T> = Result<Response<T>, Status>;

impl Depot {
    pub fn service(&self) -> WorkspaceServiceServer<Self> {
        WorkspaceServiceServer::new(self.clone())
    }

    /// For a client or a worker in this process.
    pub fn link(&self) -> Link {
        Link::new(self.service())
    }

    async fn answer<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Answer<T> {
        let depot = self.clone();
        blocking(move || work(&depot)).await.map(Response::new).map_err(status)
    }

    fn compare(&self, request: &CompareObjectsRequest) -> Result<CompareObjectsResponse> {
        let (store, asked) = (self.store(&request.store)?, ids(&request.ids)?);
        let repository = store.folder.is_dir().then(|| store.open()).transpose()?;
        let objects = repository.as_ref().map(Repository::odb).transpose()?;
        let has = |id: Oid| objects.as_ref().is_some_and(|it| it.exists_ext(id, OdbLookupFlags::NO_REFRESH));
        let missing = (0..).zip(asked).filter(|(_, id)| !has(*id)).map(|(position, _)| position).collect();
        let tips: Vec<_> = store.tips().into_iter().filter(|tip| has(*tip)).collect();
        Ok(CompareObjectsResponse { missing, tips: texts(&tips) })
    }

    fn read(&self, request: &ReadFilesRequest) -> Result<ReadFilesResponse> {
        let (repository, commit) = (self.store(&request.store)?.open()?, id(&request.commit)?);
        let (tree, mut files) = (repository.find_commit(commit)?.tree()?, BTreeMap::new());
        for pattern in request.paths.iter().take(MAX_PATHS) {
            let mut paths = vec![PathBuf::from(pattern)];
            if let Some((folder, rest)) = pattern.split_once("/*/") {
                let found = trees::resolve(&repository, &tree, folder.as_ref())?;
                let found = found.map(|id| optional(repository.find_tree(id))).transpose()?.flatten();
                let below = |entry: git2::TreeEntry| Path::new(folder).join(path_from(entry.name_bytes())).join(rest);
                paths = found.iter().flatten().map(below).collect();
            }
            for path in paths.into_iter().take(MAX_FILES - files.len()) {
                let content = read_file(&repository, commit, &path, MAX_FILE_BYTES)?;
                files.extend(path.to_str().map(str::to_owned).zip(content));
            }
        }
        Ok(ReadFilesResponse { files })
    }
}

#[tonic::async_trait]
impl WorkspaceService for Depot {
    type FetchObjectsStream = BoxStream<'static, Result<FetchObjectsResponse, Status>>;

    async fn compare_objects(&self, request: Request<CompareObjectsRequest>) -> Answer<CompareObjectsResponse> {
        self.answer(move |depot| depot.compare(request.get_ref())).await
    }

    async fn push_objects(&self, request: Request<Streaming<PushObjectsRequest>>) -> Answer<PushObjectsResponse> {
        // A request with no caller comes from this process.
        let role = request.extensions().get::<Caller>().map_or(Role::Admin, Caller::role);
        let mut messages = request.into_inner();
        let mut first = messages.message().await?.ok_or_else(|| Status::invalid_argument("the upload is empty"))?;
        let (needed, what) = match first.run_id.is_empty() {
            true => (Role::Runner, "upload a snapshot"),
            false => (Role::Worker, "add to a run's files"),
        };
        if role != needed && role != Role::Admin {
            return Err(Status::permission_denied(format!("this token's role does not let it {what}")));
        }
        let pieces = stream::once(ready(Ok(std::mem::take(&mut first.data)))).chain(messages.map_ok(|it| it.data));
        fs::create_dir_all(&self.folder).cannot("create", &self.folder).map_err(status)?;
        let pack = link::receive(pieces, &self.folder).await.map_err(status)?;
        self.answer(move |depot| depot.receive(&first, pack).map(|()| PushObjectsResponse {})).await
    }

    async fn fetch_objects(&self, request: Request<FetchObjectsRequest>) -> Answer<Self::FetchObjectsStream> {
        let FetchObjectsRequest { store, commits, haves } = request.into_inner();
        self.answer(move |depot| {
            let pack = depot.store(&store)?.shadow()?.pack_range(&ids(&commits)?, &ids(&haves)?)?;
            Ok(link::pieces(Arc::new(pack)).map_ok(|data| FetchObjectsResponse { data }).err_into().boxed())
        })
        .await
    }

    async fn read_files(&self, request: Request<ReadFilesRequest>) -> Answer<ReadFilesResponse> {
        self.answer(move |depot| depot.read(request.get_ref())).await
    }

    async fn find_finished_runs(&self, request: Request<FindFinishedRunsRequest>) -> Answer<FindFinishedRunsResponse> {
        let mut run_ids = request.into_inner().run_ids;
        self.answer(move |depot| {
            run_ids.retain(|run_id| !depot.open_mark(run_id).is_ok_and(|mark| mark.exists()));
            Ok(FindFinishedRunsResponse { run_ids })
        })
        .await
    }
}

/// A worker waits out what is the server's own trouble, such as a full disk.
fn status(error: WorkspaceError) -> Status {
    let message = error.to_string();
    match error {
        WorkspaceError::Server(status) => status,
        WorkspaceError::Io { .. } => Status::internal(message),
        WorkspaceError::NotStored(_) => Status::not_found(message),
        WorkspaceError::Malformed(..) | WorkspaceError::RunId(_) | WorkspaceError::TooLarge(_) => {
            Status::invalid_argument(message)
        }
        _ => Status::failed_precondition(message),
    }
}
