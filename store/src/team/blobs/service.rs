//! The blob folder over gRPC: a coordinator's side, and a worker's.

use async_trait::async_trait;
use convoke_proto::{blob_service_client::BlobServiceClient, blob_service_server::BlobService, *};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tonic::{
    Code, Request, Response, Status, Streaming,
    body::Body,
    client::GrpcService,
    codegen::{Bytes, StdError},
};

use super::{BlobFolder, Blobs};
use crate::{Result, StoreError};

const CHUNK_BYTES: usize = 1 << 20;
/// Far above the largest prompt or reply that a model takes.
const MAX_BLOB_BYTES: usize = 1 << 30;

type Stream<T> = BoxStream<'static, Result<T, Status>>;

#[async_trait]
impl BlobService for BlobFolder {
    type GetBlobStream = Stream<GetBlobResponse>;
    type GetArchivedTranscriptStream = Stream<GetArchivedTranscriptResponse>;

    async fn put_blob(&self, request: Request<Streaming<PutBlobRequest>>) -> Result<Response<PutBlobResponse>, Status> {
        let (mut chunks, mut run_id, mut bytes) = (request.into_inner(), String::new(), Vec::new());
        while let Some(chunk) = chunks.message().await? {
            if bytes.len() + chunk.data.len() > MAX_BLOB_BYTES {
                return Err(Status::invalid_argument(format!("a blob may hold {} MiB", MAX_BLOB_BYTES >> 20)));
            }
            run_id = chunk.run_id;
            bytes.extend(chunk.data);
        }
        self.put(&run_id, bytes).await?;
        Ok(Response::new(PutBlobResponse {}))
    }

    async fn get_blob(&self, request: Request<GetBlobRequest>) -> Result<Response<Self::GetBlobStream>, Status> {
        let bytes = self.get(request.into_inner().blob.unwrap_or_default()).await?;
        Ok(Response::new(stream::iter(chunks(bytes)).map(|data| Ok(GetBlobResponse { data })).boxed()))
    }

    async fn get_archived_transcript(
        &self,
        request: Request<GetArchivedTranscriptRequest>,
    ) -> Result<Response<Self::GetArchivedTranscriptStream>, Status> {
        let entries = self.archived_transcript(request.into_inner().call.unwrap_or_default()).await?;
        let response = |entry| Ok(GetArchivedTranscriptResponse { entry: Some(entry) });
        Ok(Response::new(stream::iter(entries).map(response).boxed()))
    }
}

#[async_trait]
impl<T> Blobs for BlobServiceClient<T>
where
    T: GrpcService<
            Body,
            ResponseBody: tonic::codegen::Body<Data = Bytes, Error: Into<StdError> + Send> + Send + 'static,
        >,
    T: GrpcService<Body, Future: Send, Error: Into<StdError>> + Clone + Send + Sync + 'static,
{
    async fn put(&self, run_id: &str, bytes: Vec<u8>) -> Result<()> {
        let requests: Vec<_> = chunks(bytes).map(|data| PutBlobRequest { run_id: run_id.into(), data }).collect();
        self.clone().put_blob(stream::iter(requests)).await.map(drop).map_err(refusal)
    }

    async fn get(&self, blob: BlobRef) -> Result<Vec<u8>> {
        let chunks = self.clone().get_blob(GetBlobRequest { blob: Some(blob) }).await.map_err(refusal)?;
        chunks.into_inner().map_ok(|chunk| chunk.data).try_concat().await.map_err(refusal)
    }

    async fn archived_transcript(&self, call: CallRef) -> Result<Vec<TranscriptEntry>> {
        let mut client = self.clone().max_decoding_message_size(MAX_BLOB_BYTES);
        let entries = client.get_archived_transcript(GetArchivedTranscriptRequest { call: Some(call) }).await;
        let entries = entries.map_err(refusal)?.into_inner().map_ok(|it| it.entry.unwrap_or_default());
        entries.try_collect().await.map_err(refusal)
    }
}

fn chunks(bytes: Vec<u8>) -> impl Iterator<Item = Vec<u8>> {
    (0..bytes.len()).step_by(CHUNK_BYTES).map(move |from| bytes[from..bytes.len().min(from + CHUNK_BYTES)].to_vec())
}

/// Only damage and a bad request are final. A full disk or a refused token is for someone to mend meanwhile.
fn refusal(status: Status) -> StoreError {
    match status.code() {
        Code::DataLoss | Code::InvalidArgument | Code::FailedPrecondition => StoreError::Unfit(status.message().into()),
        _ => StoreError::Unreachable { place: "the server".into(), cause: status.message().into() },
    }
}
