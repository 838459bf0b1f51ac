use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::{self as sdk, AttributeBooleanValue, ResourceType};

use super::unsupported;
use crate::network::{Kind, Pairs, Rule, Source, Write, attribute};
use crate::requests::refusal;
use crate::{Error, ErrorKind};

pub(super) async fn write(ec2: &Client, write: &Write) -> Result<Option<String>, Error> {
    Ok(match write {
        Write::CreateVpc { cidr, tags } => {
            let request = ec2.create_vpc().cidr_block(cidr);
            let request = request.tag_specifications(tagged(ResourceType::Vpc, tags));
            send!("ec2:CreateVpc", request)?.vpc.and_then(|vpc| vpc.vpc_id)
        }
        Write::CreateSubnet { vpc, cidr, zone, tags } => {
            let request = ec2.create_subnet().vpc_id(vpc).cidr_block(cidr).availability_zone(zone);
            let request = request.tag_specifications(tagged(ResourceType::Subnet, tags));
            send!("ec2:CreateSubnet", request)?.subnet.and_then(|subnet| subnet.subnet_id)
        }
        Write::CreateGateway { tags } => {
            let tags = tagged(ResourceType::InternetGateway, tags);
            let request = ec2.create_internet_gateway().tag_specifications(tags);
            let gateway = send!("ec2:CreateInternetGateway", request)?.internet_gateway;
            gateway.and_then(|gateway| gateway.internet_gateway_id)
        }
        Write::AllocateAddress { tags } => {
            let request = ec2.allocate_address().domain(sdk::DomainType::Vpc);
            let request = request.tag_specifications(tagged(ResourceType::ElasticIp, tags));
            send!("ec2:AllocateAddress", request)?.allocation_id
        }
        Write::CreateNatGateway { subnet, address, token, tags } => {
            let request = ec2.create_nat_gateway().subnet_id(subnet).allocation_id(address);
            let request = request.tag_specifications(tagged(ResourceType::Natgateway, tags));
            let gateway = send!("ec2:CreateNatGateway", request.client_token(token))?.nat_gateway;
            gateway.and_then(|gateway| gateway.nat_gateway_id)
        }
        Write::CreateRouteTable { vpc, token, tags } => {
            let request = ec2.create_route_table().vpc_id(vpc).client_token(token);
            let request = request.tag_specifications(tagged(ResourceType::RouteTable, tags));
            send!("ec2:CreateRouteTable", request)?.route_table.and_then(|t| t.route_table_id)
        }
        Write::CreateGroup { vpc, name, description, tags } => {
            let request = ec2.create_security_group().vpc_id(vpc).group_name(name);
            let request = request.tag_specifications(tagged(ResourceType::SecurityGroup, tags));
            send!("ec2:CreateSecurityGroup", request.description(description))?.group_id
        }
        Write::Delete { kind, id } => delete(ec2, *kind, id).await.map(|()| None)?,
        _ => change(ec2, write).await.map(|()| None)?,
    })
}

async fn change(ec2: &Client, write: &Write) -> Result<(), Error> {
    match write {
        Write::AttachGateway { gateway, vpc } => {
            let request = ec2.attach_internet_gateway().internet_gateway_id(gateway).vpc_id(vpc);
            send!("ec2:AttachInternetGateway", request).map(drop)
        }
        Write::DetachGateway { gateway, vpc } => {
            let request = ec2.detach_internet_gateway().internet_gateway_id(gateway).vpc_id(vpc);
            send!("ec2:DetachInternetGateway", request).map(drop)
        }
        Write::Route { table, destination, target, replace } => {
            let if_a = |prefix| target.starts_with(prefix).then(|| target.clone());
            macro_rules! route {
                ($request:expr) => {
                    $request
                        .route_table_id(table)
                        .destination_cidr_block(destination)
                        .set_gateway_id(if_a("igw-"))
                        .set_nat_gateway_id(if_a("nat-"))
                };
            }
            match replace {
                true => send!("ec2:ReplaceRoute", route!(ec2.replace_route())).map(drop),
                false => send!("ec2:CreateRoute", route!(ec2.create_route())).map(drop),
            }
        }
        Write::Associate { table, subnet } => {
            let request = ec2.associate_route_table().route_table_id(table).subnet_id(subnet);
            send!("ec2:AssociateRouteTable", request).map(drop)
        }
        Write::Disassociate { association } => {
            let request = ec2.disassociate_route_table().association_id(association);
            send!("ec2:DisassociateRouteTable", request).map(drop)
        }
        Write::Authorize { group, rules } => {
            let request = ec2.authorize_security_group_ingress().group_id(group);
            let request = request.set_ip_permissions(Some(rules.iter().map(permission).collect()));
            send!("ec2:AuthorizeSecurityGroupIngress", request).map(drop)
        }
        Write::Revoke { group, rules } => {
            let request = ec2.revoke_security_group_ingress().group_id(group);
            let request = request.set_ip_permissions(Some(rules.iter().map(permission).collect()));
            send!("ec2:RevokeSecurityGroupIngress", request).map(drop)
        }
        Write::SetAttributes { kind, id, attributes } => {
            let flag = |key| {
                let value = attributes.get(key)?;
                Some(AttributeBooleanValue::builder().value(value == "true").build())
            };
            if *kind == Kind::Subnet {
                let request = ec2.modify_subnet_attribute().subnet_id(id);
                let request = request.set_map_public_ip_on_launch(flag(attribute::PUBLIC_IPS));
                return send!("ec2:ModifySubnetAttribute", request).map(drop);
            }
            let request = ec2.modify_vpc_attribute().vpc_id(id);
            let request = request.set_enable_dns_support(flag(attribute::DNS_SUPPORT));
            let request = request.set_enable_dns_hostnames(flag(attribute::DNS_HOSTNAMES));
            send!("ec2:ModifyVpcAttribute", request).map(drop)
        }
        Write::Tag { id, tags, .. } => {
            let request = ec2.create_tags().resources(id).set_tags(Some(sdk_tags(tags)));
            send!("ec2:CreateTags", request).map(drop)
        }
        // With no keys, the call would remove every tag.
        Write::Untag { id, keys, .. } if !keys.is_empty() => {
            let keys = keys.iter().map(|key| sdk::Tag::builder().key(key).build());
            let request = ec2.delete_tags().resources(id).set_tags(Some(keys.collect()));
            send!("ec2:DeleteTags", request).map(drop)
        }
        _ => Err(unsupported(write)),
    }
}

async fn delete(ec2: &Client, kind: Kind, id: &str) -> Result<(), Error> {
    match kind {
        Kind::Vpc => send!("ec2:DeleteVpc", ec2.delete_vpc().vpc_id(id)).map(drop),
        Kind::Subnet => send!("ec2:DeleteSubnet", ec2.delete_subnet().subnet_id(id)).map(drop),
        Kind::InternetGateway => {
            let request = ec2.delete_internet_gateway().internet_gateway_id(id);
            send!("ec2:DeleteInternetGateway", request).map(drop)
        }
        Kind::Address => {
            send!("ec2:ReleaseAddress", ec2.release_address().allocation_id(id)).map(drop)
        }
        Kind::NatGateway => {
            send!("ec2:DeleteNatGateway", ec2.delete_nat_gateway().nat_gateway_id(id)).map(drop)
        }
        Kind::RouteTable => {
            send!("ec2:DeleteRouteTable", ec2.delete_route_table().route_table_id(id)).map(drop)
        }
        Kind::SecurityGroup => {
            send!("ec2:DeleteSecurityGroup", ec2.delete_security_group().group_id(id)).map(drop)
        }
        Kind::VpcEndpoint => {
            let call = "ec2:DeleteVpcEndpoints";
            // It answers a refusal with 200.
            let reply = send!(call, ec2.delete_vpc_endpoints().vpc_endpoint_ids(id))?;
            let code = reply.unsuccessful().iter().find_map(|item| item.error()?.code());
            code.map_or(Ok(()), |code| Err(refusal(ErrorKind::Invalid, call, code).with_code(code)))
        }
        Kind::EgressGateway => {
            let request =
                ec2.delete_egress_only_internet_gateway().egress_only_internet_gateway_id(id);
            send!("ec2:DeleteEgressOnlyInternetGateway", request).map(drop)
        }
        Kind::Instance => {
            send!("ec2:TerminateInstances", ec2.terminate_instances().instance_ids(id)).map(drop)
        }
        _ => Err(unsupported(&kind)),
    }
}

fn sdk_tags(tags: &Pairs) -> Vec<sdk::Tag> {
    tags.iter().map(|(key, value)| sdk::Tag::builder().key(key).value(value).build()).collect()
}

fn tagged(kind: ResourceType, tags: &Pairs) -> sdk::TagSpecification {
    sdk::TagSpecification::builder().resource_type(kind).set_tags(Some(sdk_tags(tags))).build()
}

fn permission(rule: &Rule) -> sdk::IpPermission {
    let note = Some(rule.description.clone()).filter(|note| !note.is_empty());
    let base = sdk::IpPermission::builder().ip_protocol(&rule.protocol);
    let base = base.from_port(rule.ports.0).to_port(rule.ports.1);
    match &rule.source {
        Source::Cidr(cidr) => {
            base.ip_ranges(sdk::IpRange::builder().cidr_ip(cidr).set_description(note).build())
        }
        Source::Ipv6(cidr) => base
            .ipv6_ranges(sdk::Ipv6Range::builder().cidr_ipv6(cidr).set_description(note).build()),
        Source::Group(id) => base.user_id_group_pairs(
            sdk::UserIdGroupPair::builder().group_id(id).set_description(note).build(),
        ),
        Source::PrefixList(id) => base.prefix_list_ids(
            sdk::PrefixListId::builder().prefix_list_id(id).set_description(note).build(),
        ),
    }
    .build()
}
