//! The way to a depot, be it on a server or in this process.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use convoke_proto::{
    CompareObjectsRequest, CompareObjectsResponse, FetchObjectsRequest, FindFinishedRunsRequest, PushObjectsRequest,
    ReadFilesRequest, ReadFilesResponse, workspace_service_client::WorkspaceServiceClient,
};
use futures::{Stream, StreamExt, TryStreamExt, future::ready, stream};
use tokio::io::AsyncWriteExt;
use tonic::{
    Code, Status,
    body::Body,
    codegen::{Bytes, StdError, http},
};
use tower::{Service, ServiceExt, util::BoxCloneSyncService};

use crate::{
    sync::blocking,
    workspace::{Result, WorkspaceError, error::IoContext, git::packs},
};

const PIECE_BYTES: usize = 256 << 10;
const MAX_PACK_GIB: u64 = 8;
const MAX_RESPONSE_BYTES: usize = 64 << 20;

type Client = WorkspaceServiceClient<BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>>;

#[derive(Clone)]
pub struct Link {
    client: Client,
    is_patient: bool,
}

impl Link {
    pub fn new<S, B>(connection: S) -> Self
    where
        S: Service<http::Request<Body>, Response = http::Response<B>> + Clone + Send + Sync + 'static,
        S::Error: Into<StdError>,
        S::Future: Send,
        B: tonic::codegen::Body<Data = Bytes, Error: Into<StdError>> + Send + 'static,
    {
        let connection = connection.map_response(|response: http::Response<B>| response.map(Body::new));
        let service = BoxCloneSyncService::new(connection.map_err(|error: S::Error| Status::from_error(error.into())));
        Self { client: Client::new(service).max_decoding_message_size(MAX_RESPONSE_BYTES), is_patient: false }
    }

    /// Tries each request again for as long as the server is away.
    pub(super) fn patient(self) -> Self {
        Self { is_patient: true, ..self }
    }

    pub(super) async fn compare(&self, store: &str, ids: Vec<String>) -> Result<CompareObjectsResponse> {
        let request = CompareObjectsRequest { store: store.into(), ids };
        Ok(self.client.clone().compare_objects(request).await?.into_inner())
    }

    pub(super) async fn push(&self, first: PushObjectsRequest, pack: File) -> Result<()> {
        let pack = Arc::new(pack);
        self.persist(|mut client| {
            let rest = pieces(pack.clone())
                .filter_map(|data| ready(data.ok()))
                .map(|data| PushObjectsRequest { data, ..Default::default() });
            // A pack that could not be read to its end fails the server's check of it.
            let messages = stream::once(ready(first.clone())).chain(rest);
            async move { Ok(client.push_objects(messages).await.map(drop)?) }
        })
        .await
    }

    /// The pack is kept in `folder` on its way.
    pub(super) async fn fetch(&self, request: FetchObjectsRequest, folder: &Path) -> Result<File> {
        self.persist(|mut client| {
            let request = request.clone();
            async move { receive(client.fetch_objects(request).await?.into_inner().map_ok(|it| it.data), folder).await }
        })
        .await
    }

    pub(super) async fn read_files(&self, request: ReadFilesRequest) -> Result<ReadFilesResponse> {
        self.persist(|mut client| {
            let request = request.clone();
            async move { Ok(client.read_files(request).await?.into_inner()) }
        })
        .await
    }

    pub(super) async fn finished(&self, run_ids: Vec<String>) -> Result<Vec<String>> {
        Ok(self.client.clone().find_finished_runs(FindFinishedRunsRequest { run_ids }).await?.into_inner().run_ids)
    }

    async fn persist<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn(Client) -> F) -> Result<T> {
        let (least, most) = (Duration::from_millis(50), Duration::from_secs(2));
        let delays = ExponentialBuilder::new().with_min_delay(least).with_max_delay(most).without_max_times().build();
        for (tries, delay) in delays.take_while(|_| self.is_patient).enumerate() {
            match attempt(self.client.clone()).await {
                Err(WorkspaceError::Server(status)) if may_pass(&status) => {
                    if tries == 0 {
                        tracing::warn!("waiting for the server, which holds the workspace: {}", status.message());
                    }
                    tokio::time::sleep(delay).await;
                }
                done => return done,
            }
        }
        attempt(self.client.clone()).await
    }
}

fn may_pass(status: &Status) -> bool {
    use Code::*;
    // A worker whose token is refused is about to hand its jobs to others, so they must not fail here.
    matches!(
        status.code(),
        Unavailable | Unknown | Cancelled | DeadlineExceeded | ResourceExhausted | Internal | Unauthenticated
    )
}

/// A pack from its start. Each reader has a position of its own, so one that was given up disturbs no other.
pub(super) fn pieces(pack: Arc<File>) -> impl Stream<Item = io::Result<Vec<u8>>> + Send {
    stream::try_unfold((pack, 0), |(pack, at)| {
        blocking(move || {
            let mut data = vec![0; PIECE_BYTES];
            let read = pack.read_at(&mut data, at)?;
            data.truncate(read);
            Ok((read > 0).then_some((data, (pack, at + read as u64))))
        })
    })
}

/// Writes a pack's pieces to a temporary file in `folder`.
pub(super) async fn receive(pieces: impl Stream<Item = Result<Vec<u8>, Status>>, folder: &Path) -> Result<File> {
    let (mut pieces, mut bytes) = (std::pin::pin!(pieces), 0);
    let mut pack = tokio::fs::File::from_std(packs::spool(folder)?);
    while let Some(data) = pieces.try_next().await? {
        bytes += data.len() as u64;
        if bytes > MAX_PACK_GIB << 30 {
            return Err(WorkspaceError::TooLarge(MAX_PACK_GIB));
        }
        pack.write_all(&data).await.cannot("write to", folder)?;
    }
    pack.flush().await.cannot("write to", folder)?;
    Ok(pack.into_std().await)
}
