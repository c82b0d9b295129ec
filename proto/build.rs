use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=muster");
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_imports(true).include_source_info(true);
    compiler.open_files([
        "muster/v1/agents.proto",
        "muster/v1/cluster.proto",
        "muster/v1/projects.proto",
    ])?;
    let descriptors = PathBuf::from(std::env::var("OUT_DIR")?).join("descriptors.bin");
    std::fs::write(descriptors, compiler.encode_file_descriptor_set())?;
    tonic_prost_build::configure()
        .type_attribute(".muster.v1.Login", "#[derive(Eq, Hash)]")
        .extern_path(".muster.v1.Step", "crate::Step")
        .boxed(".muster.v1.Endpoint.openssh")
        .boxed(".muster.v1.DifferenceRecord.evidence")
        .boxed(".muster.v1.DifferenceRecord.acceptance")
        .boxed(".muster.v1.DifferenceRecord.ticket")
        .btree_map(".muster.v1.AlertChannel")
        .btree_map(".muster.v1.Applied")
        .btree_map(".muster.v1.ApprovalRequest")
        .btree_map(".muster.v1.BaselineSpec")
        .btree_map(".muster.v1.DifferenceRecord")
        .btree_map(".muster.v1.History")
        .btree_map(".muster.v1.JobResult")
        .btree_map(".muster.v1.ProjectSpec")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
