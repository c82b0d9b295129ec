//! Clients of a cluster's services. They compress, since a controller may be a continent away.

use muster_proto::MAX_MESSAGE_BYTES;
use muster_proto::agents_client::AgentsClient;
use muster_proto::cluster_client::ClusterClient;
use muster_proto::projects_client::ProjectsClient;
use muster_proto::runs_client::RunsClient;
use tonic::codec::CompressionEncoding::Zstd;
use tonic::transport::Channel;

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

constructor!(agents, AgentsClient);
constructor!(cluster, ClusterClient);
constructor!(projects, ProjectsClient);
constructor!(runs, RunsClient);
