fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=plan.proto");
    let contract = protox::compile(["plan.proto"], [".", "../proto"])?;
    Ok(tonic_prost_build::configure()
        .extern_path(".muster.v1", "::muster_proto")
        .btree_map(".")
        .compile_fds(contract)?)
}
