fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    tonic_prost_build::configure()
        .extern_path(".muster.v1", "::muster_proto")
        .btree_map(".")
        .bytes(".muster.ledger.v1.Chunk.sealed")
        .bytes(".muster.ledger.v1.QueuedAlert.sealed")
        .compile_fds(protox::compile(["raft.proto"], ["proto", "../proto"])?)?;
    Ok(())
}
