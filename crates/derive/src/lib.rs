//! The derive macro for `curvet::Parameters`. Use it through `curvet`.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{
    Data, DeriveInput, Error, GenericArgument, Ident, Member, PathArguments, Type,
    parse_macro_input,
};

/// Makes a struct that is generic over its numbers flatten, name and rebuild them.
#[proc_macro_derive(Parameters)]
pub fn derive_parameters(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    expand(&input)
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

/// What the type of a field holds.
enum Shape {
    Number,
    Array(Box<Shape>),
    List(Box<Shape>),
    Struct,
    /// No number.
    Setting,
}

impl Shape {
    fn of(field: &Type, number: &Ident) -> syn::Result<Self> {
        let tokens = field.to_token_stream();
        if renamed(tokens.clone(), number, &format_ident!("_other")).to_string()
            == tokens.to_string()
        {
            return Ok(Self::Setting);
        }
        let path = match field {
            Type::Group(inner) => return Self::of(&inner.elem, number),
            Type::Array(array) => return Ok(Self::Array(Self::of(&array.elem, number)?.into())),
            Type::Path(path) => &path.path,
            _ => {
                return Err(Error::new_spanned(
                    field,
                    "a field of `Parameters` must be a number, a struct that derives it, or an array or `Vec` of those",
                ));
            }
        };
        if path.is_ident(number) {
            return Ok(Self::Number);
        }
        if let Some(last) = path.segments.last().filter(|it| it.ident == "Vec")
            && let PathArguments::AngleBracketed(arguments) = &last.arguments
            && let Some(GenericArgument::Type(entry)) = arguments.args.first()
        {
            return Ok(Self::List(Self::of(entry, number)?.into()));
        }
        Ok(Self::Struct)
    }

    /// Visits the numbers behind the reference `part`, whose name comes from `name`.
    fn visit(&self) -> TokenStream {
        match self {
            Self::Number => quote!(visit(*part, name);),
            Self::Array(entry) | Self::List(entry) => {
                let entry = entry.visit();
                quote!(for (index, part) in part.iter().enumerate() {
                    let name = &|| ::std::format!("{}[{}]", name(), index);
                    #entry
                })
            }
            Self::Struct => quote!(::curvet::Parameters::visit(part, &|| name() + ".", visit);),
            Self::Setting => quote!(let _ = (part, name);),
        }
    }

    /// Tells `layout` of the numbers behind the reference `part`.
    fn lay_out(&self) -> TokenStream {
        match self {
            Self::Number => quote!(let _ = part; layout.loose();),
            Self::Array(entry) | Self::List(entry) => {
                let (inner, each) = (entry.lay_out(), quote!(for part in part.iter()));
                match &**entry {
                    Self::Number => quote!(layout.row(part.len());),
                    Self::Struct => quote!(#each { #inner }),
                    _ => quote!(layout.start_matrix(); #each { #inner }),
                }
            }
            Self::Struct => quote!(::curvet::Parameters::lay_out(part, layout);),
            Self::Setting => quote!(let _ = part;),
        }
    }

    /// The same as `part`, with numbers from `next`.
    fn rebuild(&self) -> TokenStream {
        match self {
            Self::Number => quote!({
                let _ = part;
                next()
            }),
            Self::Array(entry) => {
                let entry = entry.rebuild();
                quote!(part.each_ref().map(|part| #entry))
            }
            Self::List(entry) => {
                let entry = entry.rebuild();
                quote!(part.iter().map(|part| #entry).collect())
            }
            Self::Struct => quote!(::curvet::Rebuild::rebuild(part, next)),
            Self::Setting => quote!(::core::clone::Clone::clone(part)),
        }
    }
}

fn renamed(tokens: TokenStream, old: &Ident, new: &Ident) -> TokenStream {
    let rename = |token| match token {
        TokenTree::Ident(name) if name == *old => new.clone().into(),
        TokenTree::Group(group) => {
            Group::new(group.delimiter(), renamed(group.stream(), old, new)).into()
        }
        other => other,
    };
    tokens.into_iter().map(rename).collect::<TokenStream>()
}

fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let (name, mut types) = (&input.ident, input.generics.type_params());
    let (Data::Struct(data), Some(parameter), None) = (&input.data, types.next(), types.next())
    else {
        return Err(Error::new_spanned(
            name,
            "`Parameters` needs a struct with one type parameter for its numbers, as in `struct Curve<T>`",
        ));
    };
    let (number, other) = (&parameter.ident, format_ident!("OtherNumber"));
    let (mut visits, mut layouts, mut rebuilt) = (Vec::new(), Vec::new(), Vec::new());
    for (field, member) in data.fields.iter().zip(data.fields.members()) {
        let shape = Shape::of(&field.ty, number)?;
        let label = match &member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(place) => place.index.to_string(),
        };
        let (visit, rebuild) = (shape.visit(), shape.rebuild());
        visits.push(quote!({
            let (part, name) = (&self.#member, &|| prefix() + #label);
            #visit
        }));
        let lay_out = shape.lay_out();
        layouts.push(quote!({ let part = &self.#member; #lay_out }));
        rebuilt.push(quote!(#member: { let part = &self.#member; #rebuild }));
    }

    // The other kind of number must meet whatever the struct asks of its own.
    let mut generics = input.generics.clone();
    let bounds = &parameter.bounds;
    generics
        .make_where_clause()
        .predicates
        .push(syn::parse_quote!(#number: ::core::marker::Copy + #bounds));
    let (own, arguments, conditions) = generics.split_for_impl();
    let predicates = conditions.iter().flat_map(|it| &it.predicates);
    let for_both = predicates.map(|it| {
        let twin = renamed(it.to_token_stream(), number, &other);
        quote!(#it, #twin,)
    });
    let mut widened = input.generics.clone();
    widened.params.push(syn::parse_quote!(#other));
    let (both, ..) = widened.split_for_impl();
    let other_arguments = renamed(arguments.to_token_stream(), number, &other);
    Ok(quote! {
        #[automatically_derived]
        impl #own ::curvet::Parameters for #name #arguments #conditions {
            type Number = #number;

            fn visit(
                &self,
                prefix: &dyn Fn() -> ::std::string::String,
                visit: &mut (dyn FnMut(#number, &dyn Fn() -> ::std::string::String) + '_),
            ) {
                #(#visits)*
            }

            fn lay_out(&self, layout: &mut ::curvet::Layout) {
                #(#layouts)*
            }
        }

        #[automatically_derived]
        impl #both ::curvet::Rebuild<#other> for #name #arguments where #(#for_both)* {
            type Output = #name #other_arguments;

            fn rebuild(&self, next: &mut dyn FnMut() -> #other) -> Self::Output {
                #name { #(#rebuilt),* }
            }
        }
    })
}
