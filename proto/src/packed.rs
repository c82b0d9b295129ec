//! A manifest whose jobs stay encoded until one is needed.

use std::io;

use prost::bytes::{Buf, BufMut};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};

use crate::{Job, Manifest, Shapes};

/// The number of the field `jobs` in a manifest.
const JOBS: u32 = 3;

/// Its encoding is that of a `Manifest`. Decode only what muster encoded: jobs are not looked at until they are used.
#[derive(Debug, Default)]
pub struct PackedManifest {
    /// All but the jobs.
    pub rest: Manifest,
    jobs: Vec<Vec<u8>>,
}

fn unpack(job: &[u8]) -> Job {
    Job::decode(job).expect("it was encoded from a job")
}

impl PackedManifest {
    pub fn push(&mut self, job: &Job) {
        self.jobs.push(job.encode_to_vec());
    }

    /// As `Manifest::append`.
    pub fn append(&mut self, mut part: Manifest) {
        for job in std::mem::take(&mut part.jobs) {
            self.push(&job);
        }
        self.rest.append(part);
    }

    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    pub fn job(&self, index: u32) -> Job {
        unpack(&self.jobs[index as usize])
    }

    pub fn jobs(&self) -> impl Iterator<Item = Job> {
        self.jobs.iter().map(|job| unpack(job))
    }

    /// Writes its encoding, without a copy of its jobs.
    pub fn write_to(&self, out: &mut impl io::Write) -> io::Result<()> {
        out.write_all(&self.rest.encode_to_vec())?;
        let mut field = Vec::new();
        for job in &self.jobs {
            field.clear();
            encoding::bytes::encode(JOBS, job, &mut field);
            out.write_all(&field)?;
        }
        Ok(())
    }

    /// Keeps each job for which `keeps` says so, as that leaves it.
    pub fn retain_jobs(&mut self, mut keeps: impl FnMut(&mut Job) -> bool) {
        for packed in std::mem::take(&mut self.jobs) {
            let mut job = unpack(&packed);
            if keeps(&mut job) {
                self.push(&job);
            }
        }
    }

    /// Each job is as `change` leaves it. That gets its position too.
    pub fn into_manifest(self, mut change: impl FnMut(usize, &mut Job)) -> Manifest {
        let mut shapes = Shapes::default();
        let changed = |(position, packed): (usize, Vec<u8>)| {
            let mut job = unpack(&packed);
            change(position, &mut job);
            shapes.share_in(&mut job);
            job
        };
        Manifest {
            jobs: self.jobs.into_iter().enumerate().map(changed).collect(),
            ..self.rest
        }
    }
}

impl From<Manifest> for PackedManifest {
    fn from(mut manifest: Manifest) -> Self {
        let jobs = std::mem::take(&mut manifest.jobs);
        let mut packed = Self {
            rest: manifest,
            jobs: Vec::with_capacity(jobs.len()),
        };
        for job in jobs {
            packed.push(&job);
        }
        packed
    }
}

impl Message for PackedManifest {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        self.rest.encode_raw(buffer);
        encoding::bytes::encode_repeated(JOBS, &self.jobs, buffer);
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        match tag {
            JOBS => encoding::bytes::merge_repeated(wire_type, &mut self.jobs, buffer, context),
            _ => self.rest.merge_field(tag, wire_type, buffer, context),
        }
    }

    fn encoded_len(&self) -> usize {
        self.rest.encoded_len() + encoding::bytes::encoded_len_repeated(JOBS, &self.jobs)
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{HostGroups, Login, Step};

    #[test]
    fn each_form_decodes_as_the_other() {
        let job = |host: &str| Job {
            login: Some(Login::default()),
            steps: vec![Step {
                host: host.into(),
                ..Step::default()
            }],
            ..Job::default()
        };
        let manifest = Manifest {
            attribute_sets: vec!["{}".into()],
            jobs: vec![job("web1"), Job::default(), job("web2")],
            groups: Some(HostGroups::default()),
            ..Manifest::default()
        };
        let packed = PackedManifest::decode(&manifest.encode_to_vec()[..]).unwrap();
        assert_eq!(Vec::from_iter(packed.jobs()), manifest.jobs);
        assert_eq!(packed.rest.jobs, []);
        let mut written = Vec::new();
        packed.write_to(&mut written).unwrap();
        assert_eq!(written, packed.encode_to_vec());
        assert_eq!(
            Manifest::decode(&packed.encode_to_vec()[..]).unwrap(),
            manifest
        );
    }
}
