fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=cli/plan_file/plan.proto");
    println!("cargo::rerun-if-changed=proto/muster");
    let contract = protox::compile(["plan.proto"], ["cli/plan_file", "proto"])?;
    Ok(tonic_prost_build::configure()
        .extern_path(".muster.v1", "::muster_proto")
        .btree_map(".")
        .compile_fds(contract)?)
}
