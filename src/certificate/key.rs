//! A private key, brought into PKCS#8 from whichever form it has.

use anyhow::{Context, Result, anyhow, bail};
use p256::elliptic_curve::sec1::ToEncodedPoint;
use pkcs1::RsaPrivateKey;
use pkcs8::der::asn1::AnyRef;
use pkcs8::der::{Decode, Encode};
use pkcs8::{AlgorithmIdentifierRef, AssociatedOid, ObjectIdentifier, PrivateKeyInfo};
use sec1::EcPrivateKey;

const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const RSA_PSS: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.10");
const EC: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");
const P256: ObjectIdentifier = p256::NistP256::OID;
const P384: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.132.0.34");

pub(super) struct Key {
    pub pkcs8: Vec<u8>,
    /// As a certificate has it, without its algorithm.
    pub public: Vec<u8>,
}

impl Key {
    /// Reads PKCS#8, PKCS#1 or SEC1. `None` if `der` is none of them.
    pub fn parse(der: &[u8]) -> Option<Result<Self>> {
        if let Ok(info) = PrivateKeyInfo::from_der(der) {
            return Some(Self::of_pkcs8(&info));
        }
        if RsaPrivateKey::from_der(der).is_ok() {
            let algorithm = AlgorithmIdentifierRef { oid: RSA, parameters: Some(AnyRef::NULL) };
            return Some(Self::of_pkcs8(&PrivateKeyInfo::new(algorithm, der)));
        }
        let key = EcPrivateKey::from_der(der).ok()?;
        Some(Self::on_curve(key.parameters.and_then(|it| it.named_curve()), &key))
    }

    fn of_pkcs8(info: &PrivateKeyInfo) -> Result<Self> {
        let (pkcs8, damaged) = (info.to_der()?, "its private key is damaged");
        let public = match info.algorithm.oid {
            RSA | RSA_PSS => RsaPrivateKey::from_der(info.private_key).context(damaged)?.public_key().to_der()?,
            EC => {
                let key = EcPrivateKey::from_der(info.private_key).context(damaged)?;
                return Self::on_curve(info.algorithm.parameters_oid().ok(), &key);
            }
            _ => match rcgen::KeyPair::try_from(&*pkcs8) {
                Ok(pair) => pair.public_key_raw().to_vec(),
                Err(_) => bail!("its private key is not an RSA, ECDSA or Ed25519 key"),
            },
        };
        Ok(Self { pkcs8, public })
    }

    /// Java leaves the public half out, and some servers need it, so it is put in.
    fn on_curve(curve: Option<ObjectIdentifier>, key: &EcPrivateKey) -> Result<Self> {
        let curve = curve.context("its private key does not name its curve, which TLS requires")?;
        let public = match curve {
            P256 => p256::SecretKey::from_slice(key.private_key)?.public_key().to_encoded_point(false).to_bytes(),
            P384 => p384::SecretKey::from_slice(key.private_key)?.public_key().to_encoded_point(false).to_bytes(),
            _ => key
                .public_key
                .ok_or_else(|| anyhow!("its private key lacks the public half; use P-256 or P-384"))?
                .into(),
        };
        let whole =
            EcPrivateKey { private_key: key.private_key, parameters: None, public_key: Some(&public) }.to_der()?;
        let algorithm = AlgorithmIdentifierRef { oid: EC, parameters: Some((&curve).into()) };
        Ok(Self { pkcs8: PrivateKeyInfo::new(algorithm, &whole).to_der()?, public: public.into() })
    }
}
