//! Clients of a cluster's services. They compress, since a controller may be a continent away.

use muster_proto::MAX_MESSAGE_BYTES;
use muster_proto::agents_client::AgentsClient;
use muster_proto::cluster_client::ClusterClient;
use muster_proto::projects_client::ProjectsClient;
use muster_proto::runs_client::RunsClient;
use tonic::codec::CompressionEncoding::Zstd;
use tonic::transport::Channel;

use crate::Link;

/// The generated clients have these methods, but no trait for them.
macro_rules! constructor {
    ($name:ident, $client:ident) => {
        pub fn $name(controller: Channel) -> $client<Channel> {
            $client::new(controller)
                .send_compressed(Zstd)
                .accept_compressed(Zstd)
                .max_decoding_message_size(MAX_MESSAGE_BYTES)
        }
    };
}

constructor!(cluster, ClusterClient);
constructor!(projects, ProjectsClient);
constructor!(runs, RunsClient);

/// In one process, compressing would only add to the cost of every host.
pub fn agents(link: &Link, controller: Channel) -> AgentsClient<Channel> {
    let client = AgentsClient::new(controller).max_decoding_message_size(MAX_MESSAGE_BYTES);
    if link.is_in_process() {
        return client;
    }
    client.send_compressed(Zstd).accept_compressed(Zstd)
}
