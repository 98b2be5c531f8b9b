//! The encodings of each instruction.

use iced_x86::Code::{self, *};

/// One instruction's encodings: for scalars, for AVX2 and for AVX-512, each in `f32` and then
/// `f64`.
pub(super) type Codes = [Code; 6];

macro_rules! codes {
    ($($name:ident: $($code:ident)*;)*) => {
        $(pub(super) const $name: Codes = [$($code),*];)*
    };
}

codes! {
    ADD:
        VEX_Vaddss_xmm_xmm_xmmm32 VEX_Vaddsd_xmm_xmm_xmmm64
        VEX_Vaddps_ymm_ymm_ymmm256 VEX_Vaddpd_ymm_ymm_ymmm256
        EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er;
    SUB:
        VEX_Vsubss_xmm_xmm_xmmm32 VEX_Vsubsd_xmm_xmm_xmmm64
        VEX_Vsubps_ymm_ymm_ymmm256 VEX_Vsubpd_ymm_ymm_ymmm256
        EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er;
    MUL:
        VEX_Vmulss_xmm_xmm_xmmm32 VEX_Vmulsd_xmm_xmm_xmmm64
        VEX_Vmulps_ymm_ymm_ymmm256 VEX_Vmulpd_ymm_ymm_ymmm256
        EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er;
    DIV:
        VEX_Vdivss_xmm_xmm_xmmm32 VEX_Vdivsd_xmm_xmm_xmmm64
        VEX_Vdivps_ymm_ymm_ymmm256 VEX_Vdivpd_ymm_ymm_ymmm256
        EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er;
    MAX:
        VEX_Vmaxss_xmm_xmm_xmmm32 VEX_Vmaxsd_xmm_xmm_xmmm64
        VEX_Vmaxps_ymm_ymm_ymmm256 VEX_Vmaxpd_ymm_ymm_ymmm256
        EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae;
    MIN:
        VEX_Vminss_xmm_xmm_xmmm32 VEX_Vminsd_xmm_xmm_xmmm64
        VEX_Vminps_ymm_ymm_ymmm256 VEX_Vminpd_ymm_ymm_ymmm256
        EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae;
    AND:
        VEX_Vandps_xmm_xmm_xmmm128 VEX_Vandpd_xmm_xmm_xmmm128
        VEX_Vandps_ymm_ymm_ymmm256 VEX_Vandpd_ymm_ymm_ymmm256
        EVEX_Vandps_zmm_k1z_zmm_zmmm512b32 EVEX_Vandpd_zmm_k1z_zmm_zmmm512b64;
    OR:
        VEX_Vorps_xmm_xmm_xmmm128 VEX_Vorpd_xmm_xmm_xmmm128
        VEX_Vorps_ymm_ymm_ymmm256 VEX_Vorpd_ymm_ymm_ymmm256
        EVEX_Vorps_zmm_k1z_zmm_zmmm512b32 EVEX_Vorpd_zmm_k1z_zmm_zmmm512b64;
    XOR:
        VEX_Vxorps_xmm_xmm_xmmm128 VEX_Vxorpd_xmm_xmm_xmmm128
        VEX_Vxorps_ymm_ymm_ymmm256 VEX_Vxorpd_ymm_ymm_ymmm256
        EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32 EVEX_Vxorpd_zmm_k1z_zmm_zmmm512b64;
    ADD_BITS:
        VEX_Vpaddd_xmm_xmm_xmmm128 VEX_Vpaddq_xmm_xmm_xmmm128
        VEX_Vpaddd_ymm_ymm_ymmm256 VEX_Vpaddq_ymm_ymm_ymmm256
        EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32 EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64;
    ADD_PRODUCT:
        VEX_Vfmadd231ss_xmm_xmm_xmmm32 VEX_Vfmadd231sd_xmm_xmm_xmmm64
        VEX_Vfmadd231ps_ymm_ymm_ymmm256 VEX_Vfmadd231pd_ymm_ymm_ymmm256
        EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er;
    MULTIPLY_ADD:
        VEX_Vfmadd213ss_xmm_xmm_xmmm32 VEX_Vfmadd213sd_xmm_xmm_xmmm64
        VEX_Vfmadd213ps_ymm_ymm_ymmm256 VEX_Vfmadd213pd_ymm_ymm_ymmm256
        EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er;
    SQRT:
        VEX_Vsqrtss_xmm_xmm_xmmm32 VEX_Vsqrtsd_xmm_xmm_xmmm64
        VEX_Vsqrtps_ymm_ymmm256 VEX_Vsqrtpd_ymm_ymmm256
        EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er;
    SHIFT_LEFT:
        VEX_Vpslld_xmm_xmm_imm8 VEX_Vpsllq_xmm_xmm_imm8
        VEX_Vpslld_ymm_ymm_imm8 VEX_Vpsllq_ymm_ymm_imm8
        EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8 EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8;
    SHIFT_RIGHT:
        VEX_Vpsrld_xmm_xmm_imm8 VEX_Vpsrlq_xmm_xmm_imm8
        VEX_Vpsrld_ymm_ymm_imm8 VEX_Vpsrlq_ymm_ymm_imm8
        EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8 EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8;
    COMPARE:
        VEX_Vcmpss_xmm_xmm_xmmm32_imm8 VEX_Vcmpsd_xmm_xmm_xmmm64_imm8
        VEX_Vcmpps_ymm_ymm_ymmm256_imm8 VEX_Vcmppd_ymm_ymm_ymmm256_imm8
        EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae;
    BLEND:
        VEX_Vblendvps_xmm_xmm_xmmm128_xmm VEX_Vblendvpd_xmm_xmm_xmmm128_xmm
        VEX_Vblendvps_ymm_ymm_ymmm256_ymm VEX_Vblendvpd_ymm_ymm_ymmm256_ymm
        EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32 EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64;
    COPY:
        VEX_Vmovaps_xmm_xmmm128 VEX_Vmovaps_xmm_xmmm128
        VEX_Vmovaps_ymm_ymmm256 VEX_Vmovaps_ymm_ymmm256
        EVEX_Vmovaps_zmm_k1z_zmmm512 EVEX_Vmovaps_zmm_k1z_zmmm512;
    LOAD:
        VEX_Vmovss_xmm_m32 VEX_Vmovsd_xmm_m64
        VEX_Vmovups_ymm_ymmm256 VEX_Vmovupd_ymm_ymmm256
        EVEX_Vmovups_zmm_k1z_zmmm512 EVEX_Vmovupd_zmm_k1z_zmmm512;
    STORE:
        VEX_Vmovss_m32_xmm VEX_Vmovsd_m64_xmm
        VEX_Vmovups_ymmm256_ymm VEX_Vmovupd_ymmm256_ymm
        EVEX_Vmovups_zmmm512_k1z_zmm EVEX_Vmovupd_zmmm512_k1z_zmm;
    BROADCAST:
        VEX_Vmovss_xmm_m32 VEX_Vmovsd_xmm_m64
        VEX_Vbroadcastss_ymm_m32 VEX_Vbroadcastsd_ymm_m64
        EVEX_Vbroadcastss_zmm_k1z_xmmm32 EVEX_Vbroadcastsd_zmm_k1z_xmmm64;
}

/// Only for scalars.
pub(super) const COMPARE_TO_FLAGS: [Code; 2] = [VEX_Vucomiss_xmm_xmmm32, VEX_Vucomisd_xmm_xmmm64];
