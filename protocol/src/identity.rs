//! Ed25519 device identity: signing a `connect` request, and checking one.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use sha2::{Digest, Sha256};

use crate::handshake::{Challenge, Connect, DeviceProof};

const MAX_CLOCK_SKEW_MS: u64 = 120_000;

#[derive(Clone)]
pub struct DeviceKey(SigningKey);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ProofError {
    #[error("the device id is not the SHA-256 of its public key")]
    IdMismatch,
    #[error("the device signature answers another challenge; sign the nonce of this connection")]
    NonceMismatch,
    #[error("the device signature is over two minutes off; sign with the challenge's `ts`")]
    Expired,
    #[error("the device signature is invalid")]
    Invalid,
}

impl ProofError {
    /// OpenClaw's `details.code` and `details.reason`.
    pub fn wire_names(self) -> (&'static str, &'static str) {
        match self {
            Self::IdMismatch => ("DEVICE_AUTH_DEVICE_ID_MISMATCH", "device-id-mismatch"),
            Self::NonceMismatch => ("DEVICE_AUTH_NONCE_MISMATCH", "device-nonce-mismatch"),
            Self::Expired => ("DEVICE_AUTH_SIGNATURE_EXPIRED", "device-signature-stale"),
            Self::Invalid => ("DEVICE_AUTH_SIGNATURE_INVALID", "device-signature"),
        }
    }
}

impl DeviceKey {
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    pub fn id(&self) -> String {
        device_id(&self.0.verifying_key())
    }

    /// Signs with the challenge's own time, so that the clocks need not agree.
    pub fn prove(&self, connect: &Connect, challenge: &Challenge) -> DeviceProof {
        let mut proof = DeviceProof {
            id: self.id(),
            public_key: BASE64.encode(self.0.verifying_key()),
            signature: String::new(),
            signed_at: challenge.ts,
            nonce: challenge.nonce.clone(),
        };
        let [line, _] = signed_lines(connect, &proof);
        proof.signature = BASE64.encode(self.0.sign(line.as_bytes()).to_bytes());
        proof
    }
}

/// Checks that `proof` covers this very request and this connection's nonce.
pub fn verify(connect: &Connect, proof: &DeviceProof, nonce: &str, now_ms: i64) -> Result<(), ProofError> {
    let key = decode(&proof.public_key).and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok());
    let key = key.filter(|key| device_id(key) == proof.id).ok_or(ProofError::IdMismatch)?;
    if now_ms.abs_diff(proof.signed_at) > MAX_CLOCK_SKEW_MS {
        return Err(ProofError::Expired);
    }
    if proof.nonce != nonce {
        return Err(ProofError::NonceMismatch);
    }
    let signature = Signature::from_bytes(&decode(&proof.signature).ok_or(ProofError::Invalid)?);
    let signed = |line: &String| key.verify_strict(line.as_bytes(), &signature).is_ok();
    signed_lines(connect, proof).iter().any(signed).then_some(()).ok_or(ProofError::Invalid)
}

/// The v3 line, then the v2 line: no field says which one a client signed.
fn signed_lines(connect: &Connect, proof: &DeviceProof) -> [String; 2] {
    let Connect { client, role, scopes, auth, .. } = connect;
    let token = [&auth.token, &auth.device_token, &auth.bootstrap_token].into_iter().find_map(Option::as_deref);
    let token = token.unwrap_or_default();
    let DeviceProof { id, signed_at, nonce, .. } = proof;
    let common = format!("{id}|{}|{}|{role}|{}|{signed_at}|{token}|{nonce}", client.id, client.mode, scopes.join(","));
    let platform = client.platform.trim().to_ascii_lowercase();
    let family = client.device_family.as_deref().unwrap_or_default().trim().to_ascii_lowercase();
    [format!("v3|{common}|{platform}|{family}"), format!("v2|{common}")]
}

fn device_id(key: &VerifyingKey) -> String {
    hex::encode(Sha256::digest(key.as_bytes()))
}

fn decode<const N: usize>(text: &str) -> Option<[u8; N]> {
    BASE64.decode(text).ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::handshake::{ClientInfo, Credentials};

    const NONCE: &str = "d357240b-8a7a-4205-86b1-4a960ffddf0b";
    const TS: i64 = 1_798_216_876_588;

    fn signed_request() -> (Connect, DeviceProof) {
        let client = ClientInfo {
            id: "cli".into(),
            mode: "cli".into(),
            platform: "Linux".into(),
            device_family: Some("Server".into()),
            ..ClientInfo::default()
        };
        let auth = Credentials { token: Some("dummy-gateway-token".into()), ..Credentials::default() };
        let connect = Connect::operator(client, &["operator.read", "operator.admin"], auth);
        let proof = DeviceKey::from_seed(&[7; 32]).prove(&connect, &Challenge { nonce: NONCE.into(), ts: TS });
        (connect, proof)
    }

    #[test]
    fn makes_the_signature_that_a_real_gateway_accepted() {
        let (_, proof) = signed_request();
        assert_eq!(proof.id, "fe812c12f3ab4ce6ac5db69ac352f906cb1b11ef43fb33e252ef7ff552263889");
        assert_eq!(proof.public_key, "6kpsY-KcUgq-9VB7Ey7F-ZVHdq6-vnuSQh7qaRRG0iw");
        assert_eq!(
            proof.signature,
            "VUcRqEdGIs0ze2pkKOJ-yV1DPv7klOYcwsmQC_LZfb9ZJ13JJfMadNaf_YiqmZ4EgtDQpdDvwKa0ynMaySlhDw"
        );
    }

    #[test]
    fn a_proof_holds_only_for_its_request_nonce_and_time() {
        let (connect, proof) = signed_request();
        assert_eq!(verify(&connect, &proof, NONCE, TS + 110_000), Ok(()));
        assert_eq!(verify(&connect, &proof, NONCE, TS + 130_000), Err(ProofError::Expired));
        assert_eq!(verify(&connect, &proof, NONCE, i64::MIN), Err(ProofError::Expired));
        assert_eq!(verify(&connect, &proof, "another", TS), Err(ProofError::NonceMismatch));

        let other_id = DeviceProof { id: "0".repeat(64), ..proof.clone() };
        assert_eq!(verify(&connect, &other_id, NONCE, TS), Err(ProofError::IdMismatch));
        let other_scopes = Connect { scopes: vec!["operator.admin".into()], ..connect };
        assert_eq!(verify(&other_scopes, &proof, NONCE, TS), Err(ProofError::Invalid));
    }

    #[test]
    fn the_older_line_is_still_accepted() {
        let (connect, mut proof) = signed_request();
        let line =
            format!("v2|{}|cli|cli|operator|operator.read,operator.admin|{TS}|dummy-gateway-token|{NONCE}", proof.id);
        proof.signature = BASE64.encode(SigningKey::from_bytes(&[7; 32]).sign(line.as_bytes()).to_bytes());
        assert_eq!(verify(&connect, &proof, NONCE, TS), Ok(()));
    }
}
