//! Gives a certificate its issuer's name byte for byte.
//!
//! rcgen keeps a name as a map, so it would mangle one such as `DC=com, DC=example`.

use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{KeyPair, SigningKey};

/// `certificate` in PEM, with `issuer` as the issuer's name, signed anew by `key`.
pub(super) fn with_issuer(certificate: &[u8], issuer: &[u8], key: &KeyPair) -> Option<String> {
    let [unsigned, algorithm, _signature] = members(certificate)?.try_into().ok()?;
    let mut fields = members(&unsigned)?;
    // After the version, the serial number and the algorithm.
    *fields.get_mut(3)? = issuer.into();
    let unsigned = sequence(&fields);
    let signature = key.sign(&unsigned).ok()?;
    let signature =
        yasna::construct_der(|writer| writer.write_bitvec_bytes(&signature, signature.len() * 8));
    let signed = Pem::new("CERTIFICATE", sequence(&[unsigned, algorithm, signature]));
    Some(pem::encode_config(&signed, EncodeConfig::new().set_line_ending(LineEnding::LF)))
}

fn members(sequence: &[u8]) -> Option<Vec<Vec<u8>>> {
    yasna::parse_der(sequence, |reader| reader.collect_sequence_of(|member| member.read_der())).ok()
}

fn sequence(members: &[Vec<u8>]) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_sequence(|writer| members.iter().for_each(|der| writer.next().write_der(der)));
    })
}
