//! The failures that waiting does not mend, each with its way out.

use ureq::http::{Method, Response};

#[derive(Debug, displaydoc::Display)]
#[displaydoc("{0}")]
pub struct Refusal(pub String);

impl std::error::Error for Refusal {}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

/// The codes are those of S3's list of error responses, and of STS's.
pub fn of(method: &Method, response: &Response<Vec<u8>>) -> Option<Refusal> {
    let status = response.status().as_u16();
    if !(300..500).contains(&status) {
        return None;
    }
    let body = String::from_utf8_lossy(response.body());
    let header = response.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
    let region = header.or(element(&body, "Region"));
    let wrong_region = || match region {
        Some(region) => format!(
            "the bucket is in the region {region}; set AWS_REGION, or `region` in the profile, to that"
        ),
        None => {
            "the bucket is in another region; set AWS_REGION, or `region` in the profile, to its own".into()
        }
    };
    Some(Refusal(match (element(&body, "Code").unwrap_or_default(), status) {
        ("NoSuchBucket", _) => "the bucket does not exist; create it, or check the remote's address".into(),
        ("IllegalLocationConstraintException", _) | (_, 301 | 307) => wrong_region(),
        ("AuthorizationHeaderMalformed", _) if region.is_some() || body.contains("region") => wrong_region(),
        ("ExpiredToken" | "ExpiredTokenException" | "TokenRefreshRequired", _) => {
            "the credentials have expired; sign in again, or renew AWS_SESSION_TOKEN and its keys".into()
        }
        ("RequestTimeTooSkewed", _) => {
            "this machine's clock is too far from the remote's; set it right".into()
        }
        (
            code @ ("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken" | "InvalidIdentityToken"),
            _,
        ) => {
            format!(
                "the remote refuses these credentials ({code}); check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
            )
        }
        (_, 401 | 403) => {
            let permission = match *method {
                Method::PUT => "s3:PutObject",
                Method::DELETE => "s3:DeleteObject",
                Method::POST => "sts:AssumeRoleWithWebIdentity",
                _ => "s3:ListBucket and s3:GetObject",
            };
            format!("access is denied; these credentials need {permission} for this remote")
        }
        (code, 400) if !matches!(code, "" | "RequestTimeout") => {
            format!(
                "the remote refuses the request ({code}: {})",
                element(&body, "Message").unwrap_or_default()
            )
        }
        _ => return None,
    }))
}
